package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/llmlimit/llmlimit/internal/console"
	"github.com/llmlimit/llmlimit/internal/status"
	"github.com/llmlimit/llmlimit/policy"
)

type statusOptions struct {
	request     console.Request
	tenant      string
	json, watch bool
}

func newStatusCommand() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:   "status URL...",
		Short: "Show a running filter's buckets, budgets, refusals and accounts",
		Long: `Asks each proxy how its limits stand, who has lately been refused and why, and what
it believes of each upstream account. The fullest come first.

URL is a listener that has the filter. The key in ` + console.KeyVariable + ` must be listed
under status in the configuration. "llmlimit serve" needs no key from its own
machine, or at the address of --metrics.`,
		Example: `  llmlimit status http://127.0.0.1:10000
  llmlimit status http://127.0.0.1:10000 --tenant search --watch
  llmlimit status http://gateway-replicas.llm:8080 --fleet --json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("give the proxy's address, as in: llmlimit status http://127.0.0.1:10000")
			}
			return nil
		},
		RunE: o.run,
	}
	cmd.Flags().StringVar(&o.tenant, "tenant", "", "show only what concerns the tenant `NAME`")
	cmd.Flags().BoolVar(&o.request.EveryAddress, "fleet", false, "ask every address of the URL's host, such as a headless Service")
	cmd.Flags().BoolVar(&o.json, "json", false, "print JSON")
	cmd.Flags().BoolVar(&o.watch, "watch", false, "ask again every two seconds, until Ctrl-C")
	return cmd
}

func (o *statusOptions) run(cmd *cobra.Command, args []string) error {
	for _, arg := range args {
		u, err := console.ParseURL(arg)
		if err != nil {
			return err
		}
		o.request.URLs = append(o.request.URLs, u)
	}
	if cmd.Flags().Changed("tenant") {
		tenant, err := policy.ParseTenant(o.tenant)
		if err != nil {
			return fmt.Errorf("--tenant: %w", err)
		}
		if strings.EqualFold(strings.TrimSpace(o.tenant), status.NoTenant) {
			tenant = ""
		}
		o.request.Tenant = &tenant
	}
	o.request.Key = strings.TrimSpace(os.Getenv(console.KeyVariable))
	if o.watch {
		return o.keepShowing(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return o.show(cmd.Context(), cmd.OutOrStdout(), 0)
}

// show prints what has answered, even if another replica has failed.
func (o *statusOptions) show(ctx context.Context, out io.Writer, mostRows int) error {
	replicas, err := console.Fetch(ctx, &o.request)
	switch {
	case len(replicas) == 0:
	case o.json:
		indent := "  "
		if o.watch {
			indent = ""
		}
		return errors.Join(err, console.WriteJSON(out, map[string]any{"replicas": replicas}, indent))
	default:
		console.Render(out, replicas, mostRows)
	}
	return err
}

// keepShowing goes on through errors, since a proxy may be restarting.
func (o *statusOptions) keepShowing(ctx context.Context, out, errOut io.Writer) error {
	const interval, rowsOnScreen, clearScreen = 2 * time.Second, 12, "\x1b[H\x1b[2J"
	for {
		var frame bytes.Buffer
		mostRows := 0
		if isTerminal(out) && !o.json {
			frame.WriteString(clearScreen)
			mostRows = rowsOnScreen
		}
		failure := o.show(ctx, &frame, mostRows)
		if ctx.Err() != nil {
			return nil
		}
		if _, err := frame.WriteTo(out); err != nil {
			return err
		}
		if failure != nil {
			_, _ = fmt.Fprintln(errOut, "llmlimit:", failure)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
	}
}
