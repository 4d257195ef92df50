package llmlimit.custom

upstreams := {"sweden", "france"} if input.tenant == "patients"

# A call for any other model would pass the pool by.
deny contains "This team may use only gpt-5." if {
	input.tenant == "patients"
	input.request.model != "gpt-5"
}
