package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/llmlimit/llmlimit/internal/cases"
	"github.com/llmlimit/llmlimit/internal/suite"
)

// caseOptions are the flags that test and explain share.
type caseOptions struct {
	sources
	run  string
	json bool
}

func (o *caseOptions) addFlags(cmd *cobra.Command) {
	o.sources.addFlags(cmd)
	cmd.Flags().StringVarP(&o.run, "run", "r", "", "only the tests whose names match this `REGEXP`, in any letter case")
	cmd.Flags().BoolVar(&o.json, "json", false, "print the result as JSON")
}

func (o *caseOptions) options(cmd *cobra.Command, paths []string) (suite.Options, error) {
	options := suite.Options{Paths: paths, Given: cases.Project{ConfigFile: o.ConfigFile, PolicyDir: o.PolicyDir}, Stdin: cmd.InOrStdin()}
	if err := refuseEmptyFlags(cmd, "config", "policy", "junit", "url"); err != nil || o.run == "" {
		return options, err
	}
	_, err := regexp.Compile(o.run)
	if err != nil {
		return options, fmt.Errorf("--run: %w", err)
	}
	options.Filter, err = regexp.Compile("(?i)" + o.run)
	return options, err
}

func announceProject(cmd *cobra.Command, p cases.Project) {
	if names := slices.DeleteFunc([]string{p.ConfigFile, p.PolicyDir}, func(name string) bool { return name == "" }); len(names) > 0 {
		cmd.PrintErrln("llmlimit: using", strings.Join(names, " and "))
	}
}

type testOptions struct {
	caseOptions
	junit   string
	verbose bool
}

func newTestCommand() *cobra.Command {
	var o testOptions
	cmd := &cobra.Command{
		Use:   "test [CASES...]",
		Short: "Run cases through the real module, and the policy's Rego tests",
		Long: `Runs the policy's _test.rego rules, and cases through the module that Envoy would
load, on a virtual clock. It exits with 1 on a mismatch, or if it finds no tests.

CASES are YAML or JSON-lines files, folders of them, or projects. A project is a folder
with llmlimit.yaml, policy/ and cases/, as "llmlimit init" writes; the default is the
current one. --config and --policy take the place of the project's.

docs/testing.md describes the cases.`,
		Example: `  llmlimit test
  llmlimit test cases/retries.yaml --run nightly -v
  llmlimit test --config limits.yaml --policy rules/ --junit report.xml cases/`,
		RunE: o.test,
	}
	o.addFlags(cmd)
	cmd.Flags().StringVar(&o.junit, "junit", "", "also write a JUnit report to `FILE` (- for standard output, in place of the text)")
	cmd.Flags().BoolVarP(&o.verbose, "verbose", "v", false, "name the tests that pass too")
	return cmd
}

func (o *testOptions) test(cmd *cobra.Command, paths []string) error {
	options, err := o.options(cmd, paths)
	if err == nil {
		err = o.checkJUnit()
	}
	if err != nil {
		return err
	}
	found, err := interruptible(cmd.Context(), func() (*suite.Suite, error) { return suite.Find(options) })
	if err != nil {
		return err
	}
	for _, p := range found.Projects {
		announceProject(cmd, p)
	}
	warn(cmd, found.Warnings)
	for _, dir := range found.Ignored {
		cmd.PrintErrf("llmlimit: leaving out %s, which is not a project\n", dir)
	}
	report, err := found.Run(cmd.Context(), announceProgress(cmd))
	if err == nil {
		err = o.print(cmd, report)
	}
	if err == nil && report.Failed > 0 {
		err = fmt.Errorf("%d of %d tests failed", report.Failed, len(report.Tests))
	}
	return err
}

func (o *testOptions) checkJUnit() error {
	if o.junit == "-" && o.json {
		return errors.New("--json and --junit - would both write to standard output")
	}
	if cases.IsFile(o.junit) {
		return fmt.Errorf("--junit takes the file to write, such as report.xml, and would replace %s", o.junit)
	}
	return nil
}

func (o *testOptions) print(cmd *cobra.Command, report *suite.Report) error {
	junit, err := report.JUnit()
	if err != nil {
		return err
	}
	switch {
	case o.junit == "-":
		_, err = cmd.OutOrStdout().Write(junit)
		return err
	case o.json:
		err = printJSON(cmd, report)
	default:
		_, err = fmt.Fprint(cmd.OutOrStdout(), report.Text(o.verbose))
	}
	if err != nil || o.junit == "" {
		return err
	}
	return os.WriteFile(o.junit, junit, 0o644)
}
