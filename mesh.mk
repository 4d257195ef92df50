# Release archives, and the tools that e2e/mesh runs. The Makefile includes this file.

# PLATFORMS narrows the archives, such as PLATFORMS=linux/amd64.
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

ENVOY_GATEWAY := github.com/envoyproxy/gateway@v1.9.1
MESH_TOOLS := $(T)/kube/installed $(T)/debian/installed $(T)/gateway-crds/with-backends

.PHONY: dist lint-workflows

dist:
	go run ./internal/dist -o dist $(PLATFORMS)

e2e tools: $(MESH_TOOLS)

lint: lint-workflows
lint-workflows: $(T)/kube/installed
	$(T)/kube/bin/actionlint

$(T)/kube/installed:
	micromamba create -q -y -p $(@D) -c conda-forge kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 actionlint=1.7.12
	touch $@

# Unpacked rather than installed, which would need root and start a service. The versions
# are those of the distribution's release: Prometheus 2.42 and skopeo 1.9 on Debian 12.
$(T)/debian/installed:
	$(call UNPACK_DEBIAN,prometheus skopeo)

define UNPACK_DEBIAN
	rm -rf $(@D) && mkdir -p $(@D)/lists/partial $(@D)/cache/archives/partial
	$(APT) update
	$(APT) install --download-only --reinstall --no-install-recommends -y $(1)
	for package in $(@D)/cache/archives/*.deb; do dpkg-deb -x $$package $(@D) || exit; done
	rm -rf $(@D)/lists $(@D)/cache
	touch $@
endef
APT = apt-get -qq -o Debug::NoLocking=1 -o APT::Sandbox::User=$$(id -un) -o Dir::State::Lists=$(@D)/lists -o Dir::Cache=$(@D)/cache

# Envoy Gateway's chart has its own CRDs and the Gateway API's. Istio's come with istio.io/api, in e2e/go.mod.
$(T)/gateway-crds/with-backends:
	rm -rf $(@D) && mkdir -p $(@D) && cd / && go mod download $(ENVOY_GATEWAY)
	cd "$$(go env GOMODCACHE)/$(ENVOY_GATEWAY)/charts/gateway-helm/charts/crds/crds" && \
		install -m 644 gatewayapi-crds.yaml generated/*_envoyextensionpolicies.yaml generated/*_envoyproxies.yaml \
			generated/*_backends.yaml generated/*_backendtrafficpolicies.yaml generated/*_httproutefilters.yaml $(@D)
	touch $@
