// Package status is what a running filter tells of itself. The module writes it and the CLI reads it.
//
// The module must not link encoding/json, so write.go spells out what the tags here say.
package status

// Path is where the filter answers, on any host.
const Path = "/llmlimit/status"

// The properties with which llmlimit's own proxy tells the filter what Envoy cannot. No client can set one.
const (
	// OperatorProperty marks a request that may have the status.
	OperatorProperty = "llmlimit_operator"
	// ServedProperty marks a proxy in which some requests can.
	ServedProperty = "llmlimit_serves_status"
	// KeepsStateProperty means that counts outlive a restart. It has the monotonic time of this start, in decimal nanoseconds.
	KeepsStateProperty = "llmlimit_keeps_state"
)

// The most entries of each kind in a report. Those in the worst state come first.
const (
	MaxBuckets  = 200
	MaxAccounts = 50
	MaxRefusals = 50
)

// Report is one replica's status.
type Report struct {
	// Replica is Envoy's node id, or "". Instance is random, and tells one process from another.
	Replica  string `json:"replica"`
	Instance string `json:"instance"`
	Plugin   string `json:"plugin"`
	Version  string `json:"version"`
	Policy   string `json:"policy"`
	// Waiting is the calls that are being held.
	Waiting int64 `json:"waiting"`
	// These count what was found, of which the lists may be only a part.
	BucketCount  int64      `json:"bucket_count"`
	AccountCount int64      `json:"account_count"`
	Buckets      []*Bucket  `json:"buckets"`
	Accounts     []*Account `json:"accounts"`
	// Refusals has the latest for each tenant and reason.
	Refusals []*Refusal `json:"refusals"`
}

// Bucket is one caller's use of one limit.
type Bucket struct {
	Limit  string `json:"limit"`
	Tenant string `json:"tenant"`
	// Per has the limit's other selectors, as in "model=gpt-5".
	Per string `json:"per"`
	// Shared means that all callers use it. Share is a tenant's part of such a one, or 0.
	Shared  bool    `json:"shared"`
	Share   float64 `json:"share"`
	Shadow  bool    `json:"shadow"`
	Waiting int64   `json:"waiting"`
	// OverrideUntil is when its figures expire, in seconds since 1970, or 0.
	OverrideUntil int64   `json:"override_until"`
	Meters        []Level `json:"meters"`
}

// Level is how one meter stands. Money is in micros.
type Level struct {
	Meter string `json:"meter"`
	// Unit is a policy.Unit, from which the module makes Meter only for the buckets that it keeps.
	Unit uint8 `json:"-"`
	// Limit units come back in each window, and the bucket holds Size.
	Limit    int64 `json:"limit"`
	WindowMs int64 `json:"window_ms"`
	Size     int64 `json:"size"`
	// Used includes Reserved, which calls in flight hold, and Debt, which is the part above Size.
	Used     int64 `json:"used"`
	Reserved int64 `json:"reserved"`
	Debt     int64 `json:"debt"`
	// WaitMs is the time until there is room for one unit, if time will bring any.
	WaitMs int64 `json:"wait_ms"`
	// Fleet means that Used is the whole fleet's, as the service said AgeMs ago.
	Fleet bool  `json:"fleet"`
	AgeMs int64 `json:"age_ms"`
}

// Fullness is 1 for a meter that has no room left.
func (l *Level) Fullness() float64 {
	if l.Size == 0 {
		return 1
	}
	return float64(l.Used) / float64(l.Size)
}

// Fullness is that of the fullest meter.
func (b *Bucket) Fullness() (most float64) {
	for i := range b.Meters {
		if fullness := b.Meters[i].Fullness(); fullness > most {
			most = fullness
		}
	}
	return most
}

// What the filter can believe of an account.
const (
	Working    = "working"
	Paced      = "paced"
	Overloaded = "overloaded"
	NotPaced   = "not_paced"
	QuotaSpent = "quota_spent"
	// These are for an upstream of a pool.
	Resting = "resting"
	Broken  = "broken"
	Silent  = "silent"
)

// Account is one upstream account's limit for one model.
type Account struct {
	// Name is the upstream's in a pool, and otherwise the digest of the key.
	Name     string `json:"name"`
	Provider string `json:"provider"`
	Host     string `json:"host"`
	Model    string `json:"model"`
	Tier     string `json:"tier"`
	Belief   string `json:"belief"`
	Evidence string `json:"evidence"`
	// Rate is the RateUnit a second at which it is paced. RateFrom is "stated", "measured" or "guessed".
	Rate     float64 `json:"rate"`
	RateUnit string  `json:"rate_unit"`
	RateFrom string  `json:"rate_from"`
	Waiting  int64   `json:"waiting"`
	// Headroom is what its limit headers said, AgeMs ago.
	Headroom []Headroom `json:"headroom"`
	AgeMs    int64      `json:"age_ms"`
	// Refusals are its latest, newest first.
	Refusals []*Refusal `json:"refusals"`
}

// Headroom is one of a provider's meters.
type Headroom struct {
	Meter     string `json:"meter"`
	Limit     int64  `json:"limit"`
	Remaining int64  `json:"remaining"`
}

// Trouble orders accounts: those that do not work first, and then by how little room they have.
func (a *Account) Trouble() (trouble float64) {
	for _, h := range a.Headroom {
		trouble = max(trouble, 1-float64(h.Remaining)/float64(h.Limit))
	}
	if a.Belief != Working {
		trouble += 2
	}
	return trouble
}

// Refusal is a call that was refused AgeMs ago, and told to wait WaitMs.
type Refusal struct {
	Tenant  string `json:"tenant"`
	Source  string `json:"source"`
	Class   string `json:"class"`
	Reason  string `json:"reason"`
	Account string `json:"account"`
	WaitMs  int64  `json:"wait_ms"`
	AgeMs   int64  `json:"age_ms"`
}
