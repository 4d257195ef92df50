package override

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/status"
	"github.com/llmlimit/llmlimit/policy"
)

// target is one tenant's overrides of one limit, as policy reads them.
type target struct {
	limit *policy.Limit
	// index is the limit's in the file.
	index int
	// tenant is in lower case. key is how a new entry spells it.
	tenant, key string
	// entries are the tenant's, and rest is all else in the configuration. Both are in canonical form.
	entries []any
	rest    map[string]any
}

func findTarget(config *policy.Config, limit, tenant string) (*target, error) {
	key := strings.TrimSpace(tenant)
	name, err := policy.ParseTenant(key)
	_, isSecret := errors.AsType[document.SecretError](err)
	switch {
	case isSecret:
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("the tenant %s %w", document.Quote(tenant), err)
	case name == "":
		return nil, errors.New("the tenant's name is empty")
	case strings.EqualFold(key, status.NoTenant):
		return nil, fmt.Errorf("%s is how the status shows callers with no tenant, whom no override can name: "+
			"give them a tenant, or change the limit's own figures. For a tenant of that name, write tenant:%[1]s", status.NoTenant)
	case strings.EqualFold(key, status.AllTenants):
		return nil, fmt.Errorf("%s is how the status shows a bucket that all callers share, which no override can name: "+
			"change the limit's own figures. For a tenant of that name, write tenant:%[1]s", status.AllTenants)
	}
	t := &target{tenant: name, key: key, rest: config.Document()}
	t.index, err = findLimit(config.Limits, limit)
	if err != nil {
		return nil, err
	}
	t.limit = config.Limits[t.index]
	t.takeEntries()
	return t, nil
}

func findLimit(limits []*policy.Limit, given string) (int, error) {
	if len(limits) == 0 {
		return 0, errors.New("the configuration has no limits")
	}
	var names []string
	for _, l := range limits {
		names = append(names, l.Name)
	}
	name, found := document.FindName(given, names)
	switch {
	case slices.Contains(names, given):
		name = given
	case !found:
		return 0, fmt.Errorf("unknown limit %s%s", document.Quote(given), document.Suggest(given, names))
	}
	return slices.Index(names, name), nil
}

func (t *target) isTenant(key string) bool {
	name, err := policy.ParseTenant(key)
	return err == nil && name == t.tenant
}

// takeEntries moves the tenant's entries out of rest.
func (t *target) takeEntries() {
	limit := t.rest["limits"].([]any)[t.index].(map[string]any)
	overrides, _ := limit["overrides"].(map[string]any)
	for key, value := range overrides {
		if !t.isTenant(key) {
			continue
		}
		delete(overrides, key)
		t.entries, _ = value.([]any)
		if t.entries == nil {
			t.entries = []any{value}
		}
	}
	if len(overrides) == 0 {
		delete(limit, "overrides")
	}
}

// untilOf returns when an entry expires, in seconds since 1970, or 0.
func untilOf(entry any) int64 {
	text, _ := entry.(map[string]any)["until"].(string)
	until, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return 0
	}
	return until.Unix()
}

type moment int64

func (m moment) Now() time.Time { return time.Unix(int64(m), 0) }

// schedule returns the figures that apply from a moment on, in turn. The last ones do not expire.
func (t *target) schedule(from int64) (all []policy.Figures) {
	for {
		figures := t.limit.FiguresOf(t.tenant, t.tenant, moment(from))
		all, from = append(all, figures), figures.Until
		if figures.Until == 0 {
			return all
		}
	}
}

// follows reports whether t is what a plan makes of before, with nothing else changed.
func (t *target) follows(before *target, p plan) bool {
	kept := []any{}
	for i, entry := range before.entries {
		if !slices.Contains(p.drop, i) {
			kept = append(kept, entry)
		}
	}
	return len(t.entries) == len(p.add)+len(kept) &&
		slices.EqualFunc(t.entries[len(p.add):], kept, reflect.DeepEqual) && reflect.DeepEqual(t.rest, before.rest)
}
