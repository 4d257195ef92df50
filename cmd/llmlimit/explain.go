package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/llmlimit/llmlimit/internal/cases"
	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/document/textfile"
	"github.com/llmlimit/llmlimit/internal/explain"
	"github.com/llmlimit/llmlimit/internal/sdk"
	"github.com/llmlimit/llmlimit/internal/suite"
)

// unknownURL stands in for a saved response's, which curl does not print.
const unknownURL = "https://unknown-provider.example/v1/chat/completions"

var requestFlags = []string{"url", "user-agent", "header", "sdk", "model"}

type explainOptions struct {
	caseOptions
	call       cases.Call
	sdk, agent string
	headers    []string
}

func newExplainCommand() *cobra.Command {
	var o explainOptions
	cmd := &cobra.Command{
		Use:   "explain FILE",
		Short: "Say why a response, or a case, gets its verdict",
		Long: `Runs one exchange through the real module, and prints the provider, client, pool,
limits, class and headers, with the file and line of the rule behind each.

FILE is a response saved by "curl -si", or a file of cases; - is standard input. A saved
response does not say what was asked, so give the request's URL and client with flags.
Nothing is sent anywhere, and no credential is printed.`,
		Example: `  llmlimit explain response.txt --url https://api.openai.com/v1/chat/completions --sdk openai-python
  llmlimit explain cases/retries.yaml --run nightly`,
		Args: oneFile("name one file: a response saved by `curl -si`, or cases (- for standard input)"),
		RunE: o.explain,
	}
	o.addFlags(cmd)
	cmd.Flags().StringVar(&o.call.URL, "url", "", "the request's `URL`, which tells the provider")
	cmd.Flags().StringVarP(&o.agent, "user-agent", "A", "", "the request's user agent")
	cmd.Flags().StringArrayVarP(&o.headers, "header", "H", nil, "a request header, as `'NAME: VALUE'`; may be repeated")
	cmd.Flags().StringVar(&o.sdk, "sdk", "", "send the headers of an SDK, such as openai-python or openai-python/2.51.0")
	cmd.Flags().StringVar(&o.call.Model, "model", "", "the model in the request's body")
	return cmd
}

func (o *explainOptions) explain(cmd *cobra.Command, args []string) error {
	options, err := o.options(cmd, args)
	if err != nil {
		return err
	}
	project := suite.FindProject(args[0], options.Given)
	jobs, err := interruptible(cmd.Context(), func() ([]*cases.Job, error) { return o.read(cmd, options, project) })
	if err != nil {
		return err
	}
	if len(jobs) == 0 {
		return errors.New("found no case whose name matches --run")
	}
	announceProject(cmd, project)
	all, err := explain.Jobs(cmd.Context(), jobs, announceProgress(cmd))
	if err != nil {
		return err
	}
	if o.json {
		return printJSON(cmd, all)
	}
	texts := make([]string, len(all))
	for i, x := range all {
		texts[i] = x.String()
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), strings.Join(texts, "\n"))
	return err
}

func (o *explainOptions) read(cmd *cobra.Command, options suite.Options, project cases.Project) ([]*cases.Job, error) {
	file, loader := options.Paths[0], cases.NewLoader(options.Stdin)
	if file == "-" && project.ConfigFile == "-" {
		return nil, errors.New("standard input cannot be both the exchange and the configuration")
	}
	text, err := cases.ReadText(file, options.Stdin)
	if err != nil {
		return nil, err
	}
	if !explain.IsSaved(text) && !slices.ContainsFunc(requestFlags, cmd.Flags().Changed) {
		jobs, err := loader.Jobs(file, text, project, options.Filter)
		if err == nil || cases.IsFile(file) {
			return jobs, err
		}
	}
	c, err := o.replay(cmd, textfile.DisplayName(file), text)
	if err != nil {
		return nil, err
	}
	job, err := loader.Prepare(c, project)
	return []*cases.Job{job}, err
}

func (o *explainOptions) replay(cmd *cobra.Command, file string, text []byte) (*cases.Case, error) {
	if !explain.IsSaved(text) && cases.IsFile(file) {
		return nil, fmt.Errorf("%s is not a response saved by `curl -si`, and a case describes its own request: leave out --%s", file, strings.Join(requestFlags, ", --"))
	}
	response, err := explain.ParseSaved(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if o.sdk != "" {
		o.call.SDK, err = sdk.Find(o.sdk)
		if err != nil {
			return nil, fmt.Errorf("--sdk %s %w", document.Quote(o.sdk), err)
		}
	}
	if o.agent != "" {
		o.headers = append(o.headers, "user-agent: "+o.agent)
	}
	for i, header := range o.headers {
		name, value, found := strings.Cut(header, ":")
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("header %d is not of the form 'NAME: VALUE'", i+1) // it may hold a credential
		}
		o.call.Headers = append(o.call.Headers, [2]string{strings.ToLower(name), strings.TrimSpace(value)})
	}
	if o.call.URL == "" {
		cmd.PrintErrln("llmlimit: without --url the provider is unknown, and none of its own rules apply")
	}
	o.call.URL, o.call.Time = cmp.Or(o.call.URL, unknownURL), time.Now()
	return cases.Replay(file, o.call, response)
}
