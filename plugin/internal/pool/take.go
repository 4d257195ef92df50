package pool

import (
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// Request is what decides which pool takes a call, and which of its upstreams the call may use.
type Request struct {
	// Call has been told of the body as far as that is known, which Body repeats.
	Call *policy.Call
	Body *wire.Request
	// Spends is false for a call that runs no model, such as a poll or an upload.
	Spends bool
	// Survey reads the whole body. It is asked only once a pool may take the call.
	Survey func() wire.Survey
}

// Taking is a pool's claim on a call.
type Taking struct {
	Pool *policy.Pool
	// Upstreams are those that the call may use, and Preferred is as in Call.
	Upstreams []*policy.Upstream
	Preferred *policy.Upstream
	Survey    wire.Survey
}

// Rejection says why a call that a pool takes can go to no upstream.
type Rejection struct {
	Status          int
	Reason, Message string
}

// Unreadable is the answer to a body that could name any model.
var Unreadable = &Rejection{400, "unreadable_body", policy.UnreadableModel}

// Fitting appends the pools that fit a call's headers. Its model may yet rule them out.
func Fitting(fitting, pools []*policy.Pool, call *policy.Call) []*policy.Pool {
	if call.Target.Endpoint == "" || call.Target.GRPC != nil { // a vendor's key is not for APIs of which nothing is known, and no pool speaks gRPC
		return fitting
	}
	for _, p := range pools {
		if p.FitsHeaders(call) && (call.Target.Model == "" || p.FitsModel(call.Target.Model)) {
			fitting = append(fitting, p)
		}
	}
	return fitting
}

// Stranger is the answer to a caller whom a pool with vendor keys does not know.
func Stranger(call *policy.Call) *Rejection {
	message := "This gateway does not know the caller. Send your team's key for it, and not a provider's."
	if wire.Signed(call.Headers) {
		message += " It cannot check or renew a SigV4 signature: give the team's key to your SDK as a Bedrock API key."
	}
	return &Rejection{401, "unknown_caller", message}
}

// Take returns the claim of the first fitting pool. Both results are nil if no pool takes the call.
func Take(fitting []*policy.Pool, r *Request) (Taking, *Rejection) {
	var t Taking
	call := r.Call
	_, tags := wire.UntagPath(call.Headers.Get(":path"))
	if call.Model != "" {
		t.Pool = first(fitting, func(p *policy.Pool) bool { return p.FitsModel(call.Model) })
		if t.Pool == nil {
			return t, nil
		}
	}
	t.Survey = r.Survey()
	tags.Add(t.Survey.Tags.Needed)
	if t.Pool == nil {
		t.Pool = poolWithoutModel(fitting, call, tags.Needed)
	}
	switch {
	case t.Pool == nil:
		return t, nil
	case t.Pool.HoldsKeys && !call.IsKnown():
		return t, Stranger(call)
	case call.Target.Socket: // Codex uses HTTP at once on this status
		return t, &Rejection{426, "socket", "A pool takes no WebSockets. Use HTTP."}
	case call.Doubtful && r.Spends:
		return t, Unreadable
	case tags.Conflict || t.Survey.Tags.Conflict:
		return t, &Rejection{400, "state_conflict", "The request names stored state from several upstreams, and none of them has it all."}
	}
	return t, t.chooseUpstreams(r, tags.Needed)
}

func first[T any](list []*T, fits func(*T) bool) *T {
	if i := slices.IndexFunc(list, fits); i >= 0 {
		return list[i]
	}
	return nil
}

// poolWithoutModel is for a poll, an upload and the like. A pool for some models takes one only if it
// made what the call names, or if the call could go nowhere else. Other callers have their own accounts.
func poolWithoutModel(fitting []*policy.Pool, call *policy.Call, needed wire.Tag) *policy.Pool {
	if maker := first(fitting, func(p *policy.Pool) bool { return p.Tagged(needed) != nil }); maker != nil {
		return maker
	}
	return first(fitting, func(p *policy.Pool) bool {
		return p.FitsAnyModel() || needed != 0 || call.Team() != "" || call.Key() == "" && call.IsKnown()
	})
}

func (t *Taking) chooseUpstreams(r *Request, needed wire.Tag) *Rejection {
	call := r.Call
	t.Upstreams, t.Preferred = t.Pool.Upstreams, t.Pool.Tagged(t.Survey.Tags.Preferred)
	if needed != 0 && !t.keep(func(u *policy.Upstream) bool { return u.Tag == needed }) {
		return &Rejection{404, "state_unknown", "The request names stored state from an upstream that is not in the pool " + t.Pool.Name + "."}
	}
	if allowed := call.Admit().Upstreams; allowed != nil && !t.keep(func(u *policy.Upstream) bool { return slices.Contains(allowed, u.Name) }) {
		return &Rejection{403, "no_upstream", "The policy allows this call none of the upstreams that could serve it."}
	}
	if wire.Signed(call.Headers) && !t.keep(func(u *policy.Upstream) bool { return u.KeyEnv != "" || u.IsNamedBy(call) && u.Model == "" }) {
		return &Rejection{400, "signed", "A call with a SigV4 signature cannot be moved, as it cannot be signed again. Use a Bedrock API key."}
	}
	if !t.Survey.Editable && r.Spends && !t.keep(func(u *policy.Upstream) bool { return !needsEdit(u, r) }) {
		return &Rejection{400, "cannot_edit", "The request's body must be changed for this pool, and cannot be. " +
			"That takes plain JSON or a form, of up to 32 MiB, and the filter's flag or pair install."}
	}
	if needed != 0 {
		return nil
	}
	// State with no tag was made before the pool was. New files go to the same account, so that one call can use several.
	home := first(t.Upstreams, func(u *policy.Upstream) bool { return u.IsNamedBy(call) })
	if home == nil {
		home = slices.MinFunc(t.Upstreams, func(a, b *policy.Upstream) int { return a.Tier - b.Tier })
	}
	switch endpoint := call.Target.Endpoint; {
	case t.Survey.NamesState || !r.Spends && call.Target.MakesState() && !createsState(call):
		t.Upstreams = []*policy.Upstream{home}
	case endpoint == wire.EndpointFiles:
		t.Preferred = home
	}
	return nil
}

// keep narrows the upstreams, and reports whether any is left.
func (t *Taking) keep(fits func(*policy.Upstream) bool) bool {
	t.Upstreams = slices.DeleteFunc(slices.Clone(t.Upstreams), func(u *policy.Upstream) bool { return !fits(u) })
	return len(t.Upstreams) > 0
}

// needsEdit reports whether a body that cannot be surveyed might have to change for an upstream.
func needsEdit(u *policy.Upstream, r *Request) bool {
	if r.Call.Target.Model == "" {
		return u.Model != "" || r.Body.Continues
	}
	return modelMovesToBody(u, r.Call)
}

// modelMovesToBody reports a call that names a deployment in its path, as Azure's older API has it, for an upstream that does not.
func modelMovesToBody(u *policy.Upstream, call *policy.Call) bool {
	return call.Target.Model != "" && !u.NamesModelInPath(call)
}

var collections = []string{"files", "uploads", "batches", "conversations", "vector_stores"}

// createsState reports a POST to a collection, which names nothing that exists.
func createsState(call *policy.Call) bool {
	path := wire.CleanPath(call.Headers.Get(":path"))
	collection := path[strings.LastIndexByte(path, '/')+1:]
	return call.Headers.Get(":method") == "POST" && slices.Contains(collections, collection) &&
		wire.APIOf(call.Target.Endpoint, call.Headers) != wire.APIGoogle && // whose files get no tag, and so must all be in one place
		!strings.Contains(path, "/vector_stores/")
}

// ModelInBody returns the model that a call's body must be given for an upstream, or "" if it can keep its own.
func (t *Taking) ModelInBody(u *policy.Upstream, call *policy.Call) string {
	switch {
	case !t.Survey.Editable:
		return ""
	case call.Target.Model == "" && t.Survey.HasModel():
		return u.Model
	case !modelMovesToBody(u, call):
		return ""
	case u.Model != "":
		return u.Model
	}
	return strings.Map(func(r rune) rune { // it is the caller's text, which must stay within its JSON string
		if r < ' ' || r == '"' || r == '\\' {
			return '_'
		}
		return r
	}, call.Target.Model)
}
