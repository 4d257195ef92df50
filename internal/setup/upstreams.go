package setup

import (
	"fmt"

	"github.com/llmlimit/llmlimit/policy"
	"github.com/llmlimit/llmlimit/policy/compile"
)

// checkUpstreams refuses a policy that names an upstream which no pool has. With no pools at all
// it only warns, since a policy is also compiled and tested apart from its configuration.
func checkUpstreams(config *policy.Config, compiled *compile.Output) (warnings []string, err error) {
	if compiled == nil {
		return nil, nil
	}
	for _, named := range compiled.Upstreams {
		err := config.CheckUpstream(named.Name)
		if err == nil {
			continue
		}
		err = fmt.Errorf("%s:%d: %w", named.Location.File, named.Location.Row, err)
		if len(config.Pools) == 0 {
			return []string{err.Error()}, nil
		}
		return nil, err
	}
	return nil, nil
}
