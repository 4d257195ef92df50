package manifest

import "encoding/json"

// proxyMemory fits a proxy with two workers: about 225 MiB, and 335 while the image changes. Istio requests 128.
const proxyMemory = "384Mi"

// sidecarResources has Istio's defaults too, since one of these annotations makes it drop them all.
const sidecarResources = `  sidecar.istio.io/proxyMemory: ` + proxyMemory + `
  sidecar.istio.io/proxyMemoryLimit: 1Gi
  sidecar.istio.io/proxyCPU: 100m
  sidecar.istio.io/proxyCPULimit: 2000m`

const deploymentPatch = `spec:
  template:
    spec:
      containers:
        - name: istio-proxy
          resources:
            requests:
              memory: ` + proxyMemory + "\n"

func (o *Istio) memoryName() string { return o.name() + "-memory" }

// gatewayMemory patches the Deployment of each Gateway whose parametersRef names it, with memory and any vendors' keys.
func (o *Istio) gatewayMemory() object {
	configMap := o.resource("v1", "ConfigMap", o.memoryName(), nil)
	patch := deploymentPatch
	if env := o.keyEnvironment(); env != nil {
		list, _ := json.Marshal(env) // it holds only text, and JSON is YAML
		patch += "          env: " + string(list) + "\n"
	}
	configMap["data"] = object{"deployment": patch}
	return given(configMap)
}

func (o *Istio) noteMemory(m *Manifest, on proxies) {
	const problem = "a proxy with the filter needs more than the 128Mi that Istio requests: "
	switch {
	case o.EgressGateway != "": // the manifest's own Gateway names the ConfigMap
	case on.kind == sidecars:
		m.note(problem + "give the pods the annotations at the top of the manifest")
	case on.first("Gateway") != nil:
		m.note(problem+"name the ConfigMap %s in the Gateway's spec.infrastructure.parametersRef", o.memoryName())
	default:
		m.note(problem+"request %s in its Deployment", proxyMemory)
	}
}
