# The rate limit service and the Redis that e2e/fleet runs. The Makefile includes this file after mesh.mk.

.PHONY: fleet-figures

e2e tools: $(T)/bin/service_cmd $(T)/redis/installed

# The long forms of the fleet's tests, which print the figures in docs/measurements.md.
fleet-figures: build $(filter $(T)/%,$(ENVOYS)) $(T)/bin/service_cmd $(T)/redis/installed
	LLMLIMIT_LONG=1 go test -count=1 -timeout 30m -v -run 'TestLargeFleet|TestSkewedLoad' ./plugin/internal/fleet
	LLMLIMIT_LONG=1 ENVOY='$(abspath $(ENVOY))' go test -C e2e -count=1 -timeout 30m -v ./fleet

$(T)/redis/installed:
	$(call UNPACK_DEBIAN,redis-server redis-tools)
