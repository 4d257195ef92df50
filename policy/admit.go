package policy

import (
	"cmp"
	"strings"
	"unicode/utf8"
)

// manyLimits is the length above which a list is worth narrowing by caller.
const manyLimits = 8

// admission gives an Admission an identity that does not keep it in memory.
type admission struct {
	Admission
	id uint64
}

func (e *Engine) newAdmission(a Admission) *admission {
	e.admissions++
	return &admission{a, e.admissions}
}

// size is in bytes, and leaves out the limits themselves.
func (a *Admission) size() int {
	const admissionSize, pointerSize = 320, 8
	return admissionSize + pointerSize*cap(a.Limits)
}

// climbing is for a path that could stand for any other, and so get round any rule. No SDK sends one.
var climbing = Admission{Deny: `The path has a ".." segment, which servers resolve in different ways. Send it resolved.`}

// Admit says which limits apply to the call, and how it is counted. Its answer
// can change when the filter describes the call's body.
func (c *Call) Admit() *Admission {
	if c.Target.Climbs {
		return &climbing
	}
	a := c.admitAsDescribed()
	switch {
	case c.options.partial && a.ReadsOptions && a.Deny != "":
		return a.withDenial("") // the rest of the body may bring what the rule asks for
	case c.routedEarly && !c.options.partial:
		return a.withDenial(cmp.Or(a.Deny, c.checkRouting()))
	}
	return a
}

func (a *Admission) withDenial(denial string) *Admission {
	amended := *a
	amended.Deny = denial
	return &amended
}

func (c *Call) admitAsDescribed() *Admission {
	a := c.engine.admit.decide(c)
	if long := c.longModel(c.engine.namesLongModels); long != "" {
		a = c.withLongModel(a, long)
	}
	if len(a.Limits) <= manyLimits {
		return &a.Admission
	}
	return c.engine.named.narrow(a, c)
}

// strictestAdmission applies every plain limit, for when no policy can say which match.
func (e *Engine) strictestAdmission() func() *admission {
	every := Accounting{Input: 1, CacheRead: 1, CacheWrite: 1, Output: 1, Reasoning: 1}
	a := e.newAdmission(Admission{Limits: e.config.Limits, Counts: [numCounts]Accounting{every, every, every}, ReadsBody: true})
	return func() *admission { return a }
}

// namedCallers spares a call from going through the limits that are written for
// other tenants and keys by name, of which there may be thousands.
type namedCallers struct {
	// Each name maps to itself, which gives a copy that is safe to keep.
	tenants, keys map[string]string
	plain         map[*Limit]bool
	narrowed      memo[narrowing, *Admission]
}

// narrowing has "" for a tenant or key that no limit names.
type narrowing struct {
	admission   uint64
	tenant, key string
}

func newNamedCallers(limits []*Limit) namedCallers {
	n := namedCallers{tenants: map[string]string{}, keys: map[string]string{}, plain: map[*Limit]bool{}}
	for _, l := range limits {
		n.plain[l] = true
		l.tenants.addLiteralsTo(n.tenants)
		l.keys.addLiteralsTo(n.keys)
	}
	return n
}

func (n *namedCallers) narrow(a *admission, c *Call) *Admission {
	key := narrowing{admission: a.id}
	if len(n.tenants) > 0 {
		key.tenant = n.tenants[c.matchedTenant()]
	}
	if len(n.keys) > 0 {
		key.key = n.keys[c.Key()]
	}
	narrowed, ok := n.narrowed.get(key)
	if ok {
		return narrowed
	}
	narrowed = new(a.Admission)
	narrowed.Limits = nil
	for _, l := range a.Limits {
		if !l.tenants.omits(key.tenant) && !l.keys.omits(key.key) || !n.plain[l] {
			narrowed.Limits = append(narrowed.Limits, l)
		}
	}
	n.narrowed.put(key, narrowed, narrowed.size())
	return narrowed
}

// matchedTenant is sentTenant in lower case, as limits match and count it.
func (c *Call) matchedTenant() string {
	return c.foldedTenant.get(c, func(c *Call) string { return foldCase(c.sentTenant()) })
}

// foldCase returns a name in lower case. It reads one that is not UTF-8 as Latin-1, in which fetch and Python's
// http.client send headers. strings.ToLower alone would make all such letters one, and so two teams one.
func foldCase(name string) string {
	lower := strings.ToLower(name)
	if len(lower) == len(name) || utf8.ValidString(name) {
		return lower
	}
	letters := make([]rune, len(name))
	for i := range letters {
		letters[i] = rune(name[i])
	}
	return strings.ToLower(string(letters))
}

// SelectBucket is Select for telling buckets apart. A tenant or a header is the same in
// any letter case. Other claims are not: some issuers' ids differ only in that.
func (c *Call) SelectBucket(s Selector) string {
	switch {
	case s.Kind == SelectTenant:
		return c.matchedTenant()
	case s.Kind == SelectHeader || s == c.engine.config.Tenant:
		return foldCase(c.Select(s))
	}
	return c.Select(s)
}

// Owner returns the selector by which the limit gives the caller buckets of its own. It is
// the tenant wherever that applies. found is false if all callers share them.
func (l *Limit) Owner(c *Call) (owner Selector, found bool) {
	if l.isPer(c.engine.config.Tenant, c.engine.config.Tenant) {
		return Selector{Kind: SelectTenant}, true
	}
	for _, s := range l.Per {
		if s.namesCaller() && s.Kind != SelectHost && s.Kind != SelectRoute {
			return s, true
		}
	}
	return Selector{}, false
}

func (c *Call) matchedPath() string {
	return c.foldedPath.get(c, func(c *Call) string { return strings.ToLower(c.path()) })
}

// Share returns the weight of the call's tenant, or 0 if the limit has no shares.
func (l *Limit) Share(c *Call) float64 {
	if l.shares == nil {
		return 0
	}
	if weight, ok := l.shares[c.matchedTenant()]; ok {
		return weight
	}
	return l.shares[otherTenants]
}
