# The upstreams that a pool may choose for the call. Undefined allows them all.
package llmlimit

upstreams := data.llmlimit.custom.upstreams
