# What a provider limits apart is paced apart. Pacing already tells accounts apart by key, host and model.
package llmlimit.pacing

apart := {
	# Request headers that choose a project, a workspace or a kind of capacity.
	"headers": [
		"openai-organization", "openai-project",
		"anthropic-workspace-id",
		"x-goog-user-project", "x-vertex-ai-llm-request-type", "x-vertex-ai-llm-shared-request-type",
	],
	# The values of the body's `speed` and `service_tier` that mean the same as none. Any other has limits of its own.
	"usual_tiers": ["auto", "default", "standard", "standard_only", "on_demand"],
	# What comes before the endpoint in the path: a gateway's prefix, or a project on Vertex.
	"path_prefix": true,
}

# A refusal that names one end user says nothing of the account's other callers.
names_end_user if {
	some mark in ["end user", "end_user", "end-user", "enduser", "for user", "for customer"]
	contains(input.response.error.words, mark)
}
