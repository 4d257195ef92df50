# Overrides of the built-in policy: provider, tenant, limits, priority, deny, upstreams,
# class, retry, wait_ms and status. Where a rule here is undefined, the built-in one applies.
package llmlimit.custom

# Nightly jobs give up rather than add to an overload.
retry := false if {
	input.request.headers["x-workload"] == "nightly"
	data.llmlimit.class == "overload"
}
