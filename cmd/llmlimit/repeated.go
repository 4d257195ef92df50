package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// singleFlags name what a command works on. If the last of several won, the others would be dropped unseen.
var singleFlags = []string{"upstream", "config", "policy", "ratelimit"}

// countedValue counts how often its flag is given. It cannot fail in Set, as completion parses flags twice.
type countedValue struct {
	pflag.Value
	times int
}

func (v *countedValue) Set(text string) error {
	v.times++
	return v.Value.Set(text)
}

// countSingleFlags readies a command and those under it for refuseRepeatedFlags.
func countSingleFlags(cmd *cobra.Command) {
	for _, name := range singleFlags {
		for _, flag := range []*pflag.Flag{cmd.Flags().Lookup(name), cmd.PersistentFlags().Lookup(name)} {
			if flag != nil && flag.Value.Type() == "string" {
				flag.Value = &countedValue{Value: flag.Value}
			}
		}
	}
	for _, child := range cmd.Commands() {
		countSingleFlags(child)
	}
}

func refuseRepeatedFlags(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if v, ok := flag.Value.(*countedValue); ok && v.times > 1 {
			err = fmt.Errorf("--%s is given %d times, but `%s` takes only one", flag.Name, v.times, cmd.CommandPath())
		}
	})
	return err
}
