package limit

import (
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/policy"
)

// deployments has the model that last answered for each of Azure's, by its host and name.
type deployments map[[2]string]deployment

type deployment struct {
	model    string
	learntAt time.Time
}

const (
	maxDeployments = 4096
	// recheckAfter is how long a model with no price stops its deployment. Only an answer can show that the model has changed.
	recheckAfter = 5 * time.Minute
)

func hasDeployments(q *policy.PriceQuery) bool { return q.Provider == "azure" }

func deploymentKey(q *policy.PriceQuery) [2]string { return [2]string{q.Host, q.Model} }

// model returns "" if none is known.
func (d deployments) model(q *policy.PriceQuery) string {
	if !hasDeployments(q) {
		return ""
	}
	return d[deploymentKey(q)].model
}

// learn returns the model behind a deployment. Some of Azure's APIs answer with the deployment's own name.
func (d deployments) learn(q *policy.PriceQuery, answered string, clock policy.Clock) string {
	known := d.model(q)
	if answered == "" || answered == known || answered == q.Model && known != "" {
		return known
	}
	if len(d) >= maxDeployments {
		clear(d)
	}
	d[[2]string{strings.Clone(q.Host), strings.Clone(q.Model)}] = deployment{answered, clock.Now()}
	return answered
}

// expire reports whether it has forgotten the model.
func (d deployments) expire(q *policy.PriceQuery, clock policy.Clock) bool {
	known, found := d[deploymentKey(q)]
	if !found || clock.Now().Sub(known.learntAt).Abs() < recheckAfter {
		return false
	}
	delete(d, deploymentKey(q))
	return true
}
