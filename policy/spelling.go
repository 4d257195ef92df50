package policy

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

// Google's models have two spellings, as in "gemini-3-pro" and "models/gemini-3-pro". A call's
// Model is the bare one. This file lets a limit, a price or a deny rule be written in the other.

const modelsFolder = "models/"

// bareModel turns Google's "models/gemini-3-pro" into the name that its paths have.
// On other servers such a prefix is part of a name, as in "accounts/fireworks/models/llama".
func (c *Call) bareModel(model string) string {
	slash := strings.LastIndexByte(model, '/')
	if slash < 0 {
		return model
	}
	folder, name := model[:slash], model[slash+1:]
	if c.isGoogles(name) && (folder == "models" || strings.HasSuffix(folder, "publishers/google/models")) {
		return name
	}
	return model
}

func (c *Call) isGoogles(name string) bool {
	provider := c.ProviderName()
	return provider == "gemini" || provider == "vertex" || strings.HasPrefix(name, "gemini")
}

// longModel returns the model's other spelling, or "". One that the body did not write is made only if it is wanted.
func (c *Call) longModel(wanted bool) string {
	switch {
	case c.Doubtful || c.Model == "":
		return ""
	case c.writtenModel != "":
		return c.writtenModel
	case wanted && c.isGoogles(c.Model) && !strings.Contains(c.Model, "/"):
		return modelsFolder + c.Model
	}
	return ""
}

// noteLongModels finds out whether a limit or the policy uses the long spelling.
func (e *Engine) noteLongModels() {
	e.planNamesLongModels = bytes.Contains(e.config.Plan, []byte(modelsFolder+"gemini"))
	e.namesLongModels = e.planNamesLongModels || slices.ContainsFunc(e.config.Limits, func(l *Limit) bool { return l.namesLongModels })
}

// withLongModel adds to an admission the limits that name the call's model by its long spelling.
func (c *Call) withLongModel(bare *admission, long string) *admission {
	e, respelt := c.engine, *c
	respelt.Model = long
	other := e.admit.decide(&respelt)
	if other == bare {
		return bare
	}
	// A list of allowed models may have only the bare names, so a denial counts only if both sides wrote a long one.
	restricts := e.planNamesLongModels && c.writtenModel != ""
	key := spellings{bare.id, other.id, restricts}
	both, ok := e.bothSpellings.get(key)
	if ok {
		return both
	}
	both = e.newAdmission(bare.Admission)
	both.Limits, both.ReadsOptions = slices.Clone(bare.Limits), bare.ReadsOptions || other.ReadsOptions
	for _, l := range other.Limits {
		if !slices.ContainsFunc(bare.Limits, func(known *Limit) bool { return known.Name == l.Name }) {
			both.Limits = append(both.Limits, l)
			both.Counts[l.Count] = other.Counts[l.Count]
		}
	}
	if restricts {
		both.Deny, both.Upstreams = cmp.Or(bare.Deny, other.Deny), allowedByBoth(bare.Upstreams, other.Upstreams)
	}
	e.bothSpellings.put(key, both, both.size())
	return both
}

// spellings names a pair of admissions.
type spellings struct {
	bare, long uint64
	restricts  bool
}
