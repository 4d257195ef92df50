package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/simulate"
)

type simulateOptions struct {
	sources
	seed   uint64
	svg    string
	asJSON bool
}

func newSimulateCommand() *cobra.Command {
	var o simulateOptions
	cmd := &cobra.Command{
		Use:   "simulate WORKLOAD",
		Short: "Run a workload on a virtual clock, with and without the filter",
		Long: `Runs models of real SDKs against a simulated provider, once directly and once
through the module, and prints both results. Nothing touches the network, and an
hour of traffic takes seconds.

WORKLOAD is a YAML or JSON file, or - for standard input. A small one:

  provider:
    dialect: openai          # or anthropic, azure, bedrock, gemini, groq, mistral
    limits: {rpm: 360, tpm: 400k}
    spent: 98%               # how much of the limit is gone at the start
    latency: [0.5s, 4s]
  callers:
    - sdk: openai-python
      burst: 120             # or per_minute, or loops
      for: 1s
      input: [200, 2000]     # tokens

With pools, "upstreams" gives each account its own limits and events. Team keys
and vendor keys are made up: none is read from the environment.

docs/simulate.md lists every setting, and examples/workloads has more.`,
		Example: `  llmlimit simulate examples/workloads/burst.yaml --svg burst.svg
  llmlimit simulate workload.yaml --config limits.yaml --policy policy/ --seed 7 --json`,
		Args: oneFile("simulate takes one workload file; see `llmlimit simulate --help`"),
		RunE: func(cmd *cobra.Command, args []string) error { return o.simulate(cmd, args[0]) },
	}
	o.addFlags(cmd)
	cmd.Flags().Uint64Var(&o.seed, "seed", 1, "`N` decides every random choice")
	cmd.Flags().StringVar(&o.svg, "svg", "", "draw both runs, and each group's successes and latency, in `FILE`")
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "print JSON in place of the table")
	return cmd
}

func (o *simulateOptions) simulate(cmd *cobra.Command, file string) error {
	if file == "-" && o.ConfigFile == "-" {
		return errors.New("the workload and the configuration cannot both be standard input")
	}
	if cmd.Flags().Changed("svg") && (o.svg == "" || o.svg == "-") {
		return errors.New("--svg needs the name of a file")
	}
	workload, err := interruptible(cmd.Context(), func() (*simulate.Workload, error) { return simulate.Load(file, cmd.InOrStdin()) })
	if err != nil {
		return err
	}
	loaded, err := o.load(cmd)
	if err != nil {
		return err
	}
	report, err := simulate.Compare(cmd.Context(), workload, simulate.Options{Seed: o.seed, Plugin: string(loaded.JSON), OnProgress: announceProgress(cmd)})
	if err != nil {
		return err
	}
	for _, line := range report.With.Run.Logs {
		if line.Level >= host.Error {
			cmd.PrintErrln("llmlimit:", line)
		}
	}
	if err := o.print(cmd, report); err != nil || o.svg == "" {
		return err
	}
	return os.WriteFile(o.svg, report.SVG(), 0o644)
}

func (o *simulateOptions) print(cmd *cobra.Command, report *simulate.Report) error {
	if o.asJSON {
		return printJSON(cmd, report)
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), report.Table())
	return err
}
