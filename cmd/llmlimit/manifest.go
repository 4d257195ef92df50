package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/manifest"
	"github.com/llmlimit/llmlimit/internal/module"
)

// manifestWriter makes a manifest once the configuration has been loaded.
type manifestWriter func(manifest.Plugin) (*manifest.Manifest, error)

// manifestTarget is a subcommand of manifest.
type manifestTarget struct {
	name, short, long, example string
	// installs are the values of --install, the default first. A target with none runs no filter.
	installs []manifest.Install
	// fixed means that the output owes nothing to a configuration.
	fixed bool
	// flags adds the target's own.
	flags func(*pflag.FlagSet) manifestWriter
}

var manifestTargets = []manifestTarget{{
	name:  "istio",
	short: "WasmPlugins for sidecars, a gateway or a waypoint",
	long: `The filter sees nothing of a call that an application sends over HTTPS. Give --tls
for each provider, and have applications call the address that this command prints, such
as http://llmlimit-api-openai-com. The proxy then originates TLS. The address
exists only in the cluster, so a call that misses the proxy fails.

With no proxy named, the filter runs on the outbound calls of a namespace's sidecars.
Each would count alone, so limits there need fleet or scope: proxy. An egress gateway
is the better place for limits.`,
	example: `  llmlimit manifest istio --image registry.example.com/llmlimit:v1 --tls api.openai.com --shadow
  llmlimit manifest istio --image registry.example.com/llmlimit:v1 --config limits.yaml \
    --namespace llm --egress-gateway llm-egress --tls api.openai.com,api.anthropic.com`,
	installs: []manifest.Install{manifest.Pair, manifest.Flag, manifest.Single},
	flags:    istioFlags,
}, {
	name:    "istio-values",
	short:   "Istio's own settings, for metric labels and the access log",
	example: `  llmlimit manifest istio-values > llmlimit-values.yaml`,
	fixed:   true,
	flags: func(*pflag.FlagSet) manifestWriter {
		return func(manifest.Plugin) (*manifest.Manifest, error) { return manifest.IstioValues() }
	},
}, {
	name:     "envoy-gateway",
	short:    "An EnvoyExtensionPolicy, and an EnvoyProxy for labels, logs and a fleet",
	long:     `With no --gateway or --route, the filter runs on every Gateway in the namespace.`,
	example:  `  llmlimit manifest envoy-gateway --image registry.example.com/llmlimit:v1 --gateway eg --config limits.yaml`,
	installs: []manifest.Install{manifest.Pair, manifest.Single},
	flags:    envoyGatewayFlags,
}, {
	name:  "envoy",
	short: "A whole Envoy configuration, or the parts for your own",
	example: `  llmlimit manifest envoy --upstream https://api.anthropic.com --config limits.yaml > llm.yaml
  llmlimit manifest envoy --config pools.yaml > llm.yaml
  llmlimit manifest envoy --config limits.yaml --watch filter.yaml > llm.yaml
  llmlimit manifest envoy --fragments --module /etc/envoy/llmlimit.wasm`,
	installs: []manifest.Install{manifest.Flag, manifest.Pair, manifest.Single},
	flags:    envoyFlags,
}, {
	name:    "ratelimit",
	short:   "The file for Envoy's rate limit service, through which a fleet shares limits",
	example: `  llmlimit manifest ratelimit > /srv/runtime_data/current/config/llmlimit.yaml`,
	fixed:   true,
	flags: func(*pflag.FlagSet) manifestWriter {
		return func(manifest.Plugin) (*manifest.Manifest, error) { return manifest.RateLimit() }
	},
}}

func newManifestCommand() *cobra.Command {
	var names []string
	cmd := &cobra.Command{
		Use:   "manifest",
		Short: "Print the YAML that installs the filter",
		Long: `Prints YAML with the configuration and the compiled policy in it. The same input
always gives the same bytes, and no cluster or network is used. Advice goes to
standard error. docs/install.md compares the targets.`,
		Example: `  llmlimit manifest istio --image registry.example.com/llmlimit:v1 --tls api.openai.com
  llmlimit manifest envoy --upstream https://api.openai.com`,
		// A misspelt target must be named before the flags that only a target knows.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return fmt.Errorf("say which manifest: %s", strings.Join(names, ", "))
			}
			return fmt.Errorf("there is no manifest for %q%s", args[0], document.Suggest(args[0], names))
		},
	}
	for _, target := range manifestTargets {
		names = append(names, target.name)
		cmd.AddCommand(target.command())
	}
	return cmd
}

func (t manifestTarget) command() *cobra.Command {
	var src sources
	var plugin manifest.Plugin
	var install string
	var installs []string
	cmd := &cobra.Command{Use: t.name, Short: t.short, Long: strings.TrimSpace(t.short + ".\n\n" + t.long), Example: t.example, Args: cobra.NoArgs}
	flags := cmd.Flags()
	write := t.flags(flags)
	if !t.fixed {
		src.addFlags(cmd)
		flags.StringVar(&plugin.Name, "name", "", "`NAME` of the objects and of the plugin's state (default: the configuration's name)")
	}
	for _, i := range t.installs {
		installs = append(installs, string(i))
	}
	if installs != nil {
		flags.StringVar(&install, "install", installs[0], "`HOW` to put the filter in the chain: "+strings.Join(installs, ", "))
		flags.BoolVar(&plugin.Shadow, "shadow", false, "decide and count, but change no call")
		flags.BoolVar(&plugin.FailClosed, "fail-closed", false, "answer 503 if the filter cannot run, rather than let calls pass")
		_ = cmd.RegisterFlagCompletionFunc("install", cobra.FixedCompletions(installs, cobra.ShellCompDirectiveNoFileComp))
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if err := refuseEmptyFlags(cmd); err != nil {
			return err
		}
		name, known := document.FindName(install, installs)
		plugin.Install = manifest.Install(name)
		if !known && installs != nil {
			return fmt.Errorf("--install cannot be %q for %s%s", install, t.name, document.Suggest(install, installs))
		}
		if plugin.Loaded, err = src.load(cmd); err != nil {
			return err
		}
		m, err := write(plugin)
		if err != nil {
			return err
		}
		if m.Watched != nil {
			if err := replaceWatched(flags.Lookup("watch").Value.String(), m.Watched, cmd.OutOrStdout()); err != nil {
				return err
			}
		}
		for _, note := range m.Notes {
			cmd.PrintErrln("llmlimit:", note)
		}
		_, err = cmd.OutOrStdout().Write(m.YAML)
		return err
	}
	return cmd
}

func kubernetesFlags(flags *pflag.FlagSet, k *manifest.Kubernetes) {
	flags.StringVar(&k.Image, "image", "", "the `IMAGE` that \"llmlimit image --push\" printed, or the module's URL (required)")
	flags.StringVar(&k.SHA256, "sha256", "", "the `DIGEST` that the image, or the module at a URL, must have")
	flags.StringVar(&k.PullSecret, "pull-secret", "", "the `SECRET` with the registry's credentials")
	flags.StringVarP(&k.Namespace, "namespace", "n", "", "`NAMESPACE` of the objects (default: that of kubectl)")
	flags.StringVar(&k.Secret, "secret", "", "the `SECRET` with the vendor keys that pools name (default: NAME-keys)")
	flags.StringVar(&k.Host, "host", "", "the `HOST` at which applications call pools, on a gateway of your own")
}

func istioFlags(flags *pflag.FlagSet) manifestWriter {
	var o manifest.Istio
	kubernetesFlags(flags, &o.Kubernetes)
	flags.StringArrayVar(&o.TLSHosts, "tls", nil, "originate TLS to the provider at `HOST[:PORT]`; may be repeated")
	flags.StringArrayVar(&o.Ports, "port", nil, "on sidecars, see the calls to `PORT`; may be repeated (default: 80 with --tls, else every port)")
	flags.StringVar(&o.RootNamespace, "root-namespace", manifest.DefaultRootNamespace, "the `NAME` of Istio's root namespace, where --egress-gateway puts an EnvoyFilter")
	flags.StringVar(&o.ClusterDomain, "cluster-domain", manifest.DefaultClusterDomain, "the cluster's DNS `DOMAIN`, for --egress-gateway")
	flags.StringArrayVarP(&o.Selector, "selector", "l", nil, "run on the sidecars of pods with the labels `KEY=VALUE`")
	flags.StringArrayVar(&o.Gateways, "gateway", nil, "run on the Gateway `NAME`, or on gateway pods with the labels KEY=VALUE")
	flags.StringArrayVar(&o.Waypoints, "waypoint", nil, "run on the waypoint `NAME`, or on that of Service/NAME or ServiceEntry/NAME")
	flags.StringVar(&o.EgressGateway, "egress-gateway", "", "create the gateway `NAME`, route the --tls hosts through it, and run there")
	flags.BoolVar(&o.TrafficExtension, "traffic-extension", false, "write TrafficExtensions, which succeed WasmPlugins in Istio 1.30")
	flags.BoolVar(&o.AccessLog, "access-log", false, "turn on the access log that \"manifest istio-values\" defines")
	return func(p manifest.Plugin) (*manifest.Manifest, error) { o.Plugin = p; return o.Manifest() }
}

func envoyGatewayFlags(flags *pflag.FlagSet) manifestWriter {
	var o manifest.EnvoyGateway
	kubernetesFlags(flags, &o.Kubernetes)
	flags.StringArrayVar(&o.Gateways, "gateway", nil, "run on the Gateway `NAME`; may be repeated")
	flags.StringArrayVar(&o.Routes, "route", nil, "run on the HTTPRoute `NAME`; may be repeated")
	flags.StringVar(&o.RateLimit, "ratelimit", "", "gRPC `HOST:PORT` of the service that fleet names")
	return func(p manifest.Plugin) (*manifest.Manifest, error) { o.Plugin = p; return o.Manifest() }
}

func envoyFlags(flags *pflag.FlagSet) manifestWriter {
	var o manifest.Envoy
	flags.StringVar(&o.Module, "module", "", "`PATH` of llmlimit.wasm as Envoy sees it (default: the one beside this program)")
	flags.StringVar(&o.Upstream, "upstream", "https://api.openai.com", "the provider's `URL`. With pools it has no default, and gets the calls that none takes")
	flags.StringVar(&o.Roots, "roots", "/etc/ssl/certs/ca-certificates.crt", "`FILE` of the certificates to trust for upstreams")
	flags.StringVar(&o.Listen, "listen", "127.0.0.1:10000", "`ADDR` for clients")
	flags.StringVar(&o.Admin, "admin", "127.0.0.1:9901", "`ADDR` of the admin interface, which has the metrics")
	flags.StringVar(&o.RateLimit, "ratelimit", "", "gRPC `HOST:PORT` of the service that fleet names (default "+manifest.DefaultRateLimit+")")
	flags.StringVar(&o.Watch, "watch", "", "write the filter's configuration to `FILE`, which Envoy watches; run again to change it with no restart")
	flags.BoolVar(&o.Fragments, "fragments", false, "print only the filters, the access log and the labels, for a configuration of your own")
	return func(p manifest.Plugin) (*manifest.Manifest, error) {
		hasPools := len(p.Config.Pools) > 0
		if hasPools && !flags.Changed("upstream") {
			o.Upstream = ""
		}
		for _, name := range []string{"upstream", "roots", "listen", "admin", "ratelimit"} {
			if o.Fragments && flags.Changed(name) && (name != "roots" || !hasPools) {
				return nil, fmt.Errorf("--%s has no use with --fragments, which has no listener or cluster", name)
			}
		}
		found := cmp.Or(o.Module, module.Beside())
		o.Plugin, o.Module = p, cmp.Or(found, module.FileName)
		m, err := o.Manifest()
		if err == nil && found == "" {
			m.Notes = append(m.Notes, "Envoy will look for the module in its working directory: write it with `llmlimit module -o "+module.FileName+"`")
		}
		return m, err
	}
}
