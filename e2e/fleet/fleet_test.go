package fleet

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

var long = os.Getenv("LLMLIMIT_LONG") != ""

// budgetCalls is how many calls the budget pays for.
const budgetCalls = 3000

// The long timeout keeps a busy machine from looking like an outage. The short form
// has small buckets, so that most of what it admits is refill.
func configuration(budget int) string {
	bursts := [2]string{`, "burst": {"rpm": 200}`, `, "burst": {"tpm": 100000}`}
	if long {
		bursts = [2]string{}
	}
	return fmt.Sprintf(`{
		"fleet": {"cluster": "ratelimit", "timeout": "5s"}, "tenant": "header:x-team",
		"prices": {"gpt-4o": {"input": 20, "output": 20}},
		"limits": [
			{"name": "requests", "match": {"tenant": "requests"}, "rpm": 2400%s},
			{"name": "tokens", "match": {"tenant": "tokens"}, "tpm": 1200000%s},
			{"name": "far", "match": {"tenant": "far-*"}, "per": ["key", "tenant"], "rpm": 60000, "tpm": 1e8, "budget": {"month": 10000}},
			{"name": "near", "match": {"tenant": "near-*"}, "rpm": 60000, "tpm": 1e8, "scope": "proxy"},
			{"name": "money", "match": {"tenant": "money"}, "rpm": 60000, "budget": {"month": %d}}]}`, bursts[0], bursts[1], budget)
}

// TestFleet's parts share one deployment, as Envoy takes seconds to start.
func TestFleet(t *testing.T) {
	d := deploy(t, configuration(budgetCalls/100))
	t.Run("skewed load", d.skewedLoad)
	t.Run("distance", d.farService)
	t.Run("only digests", d.onlyDigests)
	// This part starts processes, which must outlive it.
	month := time.Now().UTC().Month()
	miscounts := d.failures(t)
	if time.Now().UTC().Month() != month { // the budget started afresh on the way, which it cannot do twice
		miscounts = deploy(t, d.config).failures(t)
	}
	for _, miscount := range miscounts {
		t.Error(miscount)
	}
}

func (d *deployment) skewedLoad(t *testing.T) {
	const perSecond = 40 // calls that fit either limit
	// Whole buckets take a minute to empty at twice the limit, and are left out of the long form's count.
	warmUp, measured, burst := time.Duration(0), 30*time.Second, 200.0
	if long {
		warmUp, measured, burst = 80*time.Second, 2*time.Minute, 0
	}
	var offered, failed atomic.Int64
	seen := func(_ int, reply rig.Reply) {
		offered.Add(1)
		if reply.Status != http.StatusOK && reply.Header.Get("x-llmlimit-class") != "throttle" {
			failed.Add(1)
		}
	}
	const serviceCalls = `^cluster\.ratelimit\.upstream_rq_total$`
	calls, start := d.stat(serviceCalls), time.Now()
	stops := []func(){d.load("requests", 2*perSecond, 50_000, seen), d.load("tokens", 2*perSecond, 50_000, seen)}
	before := map[string]int64{"requests": 0, "tokens": 0}
	time.Sleep(warmUp)
	if long {
		start = time.Now()
		for team := range before {
			before[team] = d.servedTo(team).Load()
		}
	}
	time.Sleep(measured)
	for _, stop := range stops {
		stop()
	}
	allowed := burst + perSecond*time.Since(start).Seconds()

	for team := range before {
		admitted := d.servedTo(team).Load() - before[team]
		share := 100 * float64(admitted) / allowed
		t.Logf("%s: %d calls of %d tokens, which is %.1f%% of the limit", team, admitted, tokensPerCall, share)
		if share < 92 || share > 102 {
			t.Error("want 92% to 102%")
		}
	}
	calls = d.stat(serviceCalls) - calls
	t.Logf("%d calls to the service for %d requests: one in %d", calls, offered.Load(), int(offered.Load())/calls)
	if calls*20 > int(offered.Load()) {
		t.Error("want at most one in 20")
	}
	if failed.Load() > 0 {
		t.Errorf("%d calls were neither served nor throttled", failed.Load())
	}
}

// Calls under a fleet's limit alternate with calls under a local one, so that both meet the same machine.
func (d *deployment) farService(t *testing.T) {
	const distance, calls = 50 * time.Millisecond, 300
	d.distance.Store(int64(distance))
	defer d.distance.Store(0)
	for i := range d.clients {
		took := map[string][]time.Duration{}
		for range calls + 1 {
			for _, team := range []string{"near", "far"} {
				start := time.Now()
				if reply := d.clients[i].Load().Send(t.Context(), request(fmt.Sprint(team, "-", i))); reply.Status != http.StatusOK {
					t.Fatalf("status %d, %v: %s", reply.Status, reply.Err, reply.Body)
				}
				took[team] = append(took[team], time.Since(start))
			}
		}
		first, near, far := took["far"][0], slices.Sorted(slices.Values(took["near"][1:])), slices.Sorted(slices.Values(took["far"][1:]))
		t.Logf("Envoy %d: first call %v; then median %v, 99th percentile %v, longest %v; with no service %v, %v, %v",
			i, first, far[calls/2], far[calls*99/100], far[calls-1], near[calls/2], near[calls*99/100], near[calls-1])
		if first < distance {
			t.Error("the first call did not wait for the service")
		}
		if far[calls*9/10] > near[calls*9/10]+distance/2 {
			t.Error("later calls wait for the service")
		}
	}
}

func (d *deployment) onlyDigests(t *testing.T) {
	keys := must(d.askRedis("keys", "*"))(t)
	if strings.Count(keys, "\nllmlimit_") < 20 {
		t.Errorf("Redis has too few keys:\n%s", keys)
	}
	for _, text := range []string{"MARKED", "sha256", "far", "requests", "tokens", "gpt"} {
		if strings.Contains(keys, text) {
			t.Errorf("Redis has %q:\n%s", text, keys)
		}
	}
	for i, e := range d.envoys {
		if strings.Contains(e.Log()+must(e.Admin("/stats"))(t), "MARKED") {
			t.Errorf("Envoy %d shows the credential", i)
		}
	}
}

// failures returns what is wrong with the budget's figures, which hold only within one month.
func (d *deployment) failures(t *testing.T) (miscounts []string) {
	const phase, victim = 2 * time.Second, 1
	var sent, failed atomic.Int64
	var killed atomic.Bool
	spent := d.servedTo("money")
	// However slow the machine, the load must not reach the budget.
	stop := d.load("money", 40, budgetCalls*2/3, func(envoy int, reply rig.Reply) {
		sent.Add(1)
		if reply.Status != http.StatusOK && (envoy != victim || !killed.Load()) && failed.Add(1) == 1 {
			t.Errorf("Envoy %d answered %d, %v: %s", envoy, reply.Status, reply.Err, reply.Body)
		}
	})
	outage := func(p *rig.Process, restart func()) {
		time.Sleep(phase)
		p.Stop()
		d.clients[0].Load().Do(request(fmt.Sprint("far-new-", sent.Load()))) // a new key, which has to call the service
		d.awaitHealth(0, 0)
		time.Sleep(2 * phase)
		restart()
		d.awaitHealth(1, 0, 1, 2)
		d.awaitLease(0, 1, 2)
	}
	outage(d.service, d.startService)
	outage(d.redis, d.startRedis)
	time.Sleep(phase)
	d.awaitLease(victim)
	killed.Store(true)
	d.clients[victim].Store(nil)
	d.envoys[victim].Stop()
	time.Sleep(phase)
	stop()
	unleased := must(d.envoys[0].Stat("llmlimit_fleet_unleased_total"))(t)
	t.Logf("%d of %d calls failed; the busiest Envoy admitted %d on its share", failed.Load(), sent.Load(), unleased)
	if unleased == 0 {
		t.Error("no call went without a lease, so the outages showed nothing")
	}

	// Everything is killed with leases in hand.
	d.awaitLease(0, 2)
	for _, p := range []*rig.Process{d.envoys[0].Process, d.envoys[2].Process, d.service} {
		p.Stop()
	}
	d.awaitRedisWrites()
	d.redis.Stop()
	before := spent.Load()
	d.startAll()
	d.spendBudget(t, 0, 1, 2)
	// Each of three replicas can lose a lease of 1% in each outage, and when it is killed.
	const least, most = budgetCalls - budgetCalls*9/100, budgetCalls + 3
	t.Logf("%d calls before the restart, and %d in all, of a budget for %d", before, spent.Load(), budgetCalls)
	if n := spent.Load(); n < least || n > most {
		miscounts = append(miscounts, fmt.Sprintf("%d calls in all, want %d to %d", n, least, most))
	}
	gauge := must(d.envoys[0].Stat(`llmlimit_budget_spent_micros.*tenant=\.=money`))(t) / 10_000
	t.Logf("the metric shows %d cents spent", gauge)
	if gauge < least || gauge > budgetCalls+budgetCalls*9/100 {
		miscounts = append(miscounts, fmt.Sprintf("the metric shows %d cents, want about %d", gauge, spent.Load()))
	}

	// Nothing is killed from here on. A replica learns that a budget is spent by leasing past its end, and
	// refuses the call before it has given that back. Killed in between, it would take as much from the raise.
	d.spendThroughServe(t, budgetCalls) // whatever the Envoys gave back last
	raised := d.spendThroughServe(t, budgetCalls+100)
	t.Logf("%d calls passed after the budget was raised by 100", raised)
	if raised < 95 || raised > 101 {
		miscounts = append(miscounts, fmt.Sprintf("%d calls passed after the raise, want 95 to 101", raised))
	}
	return miscounts
}

// spendThroughServe returns how many calls pass a new replica whose budget pays for so many in all.
// The replica runs until the test ends.
func (d *deployment) spendThroughServe(t *testing.T, calls int) int64 {
	config, _ := gjson.Parse(configuration(calls / 100)).Value().(rig.Object)
	serve, url, err := rig.StartServe(t.TempDir(), config, d.upstreamPort, "--ratelimit", rig.Loopback(d.linkPort))
	check(t, err)
	t.Cleanup(serve.Stop)
	d.clients[0].Store(rig.NewClient(t, url))
	before := d.servedTo("money").Load()
	d.spendBudget(t, 0)
	return d.servedTo("money").Load() - before
}

// awaitLease waits until each Envoy admits a call from its lease of the budget. The service has
// then counted all that it spent on its share, which llmlimit_fleet_up alone does not show.
func (d *deployment) awaitLease(envoys ...int) {
	d.t.Helper()
	const attempts, pause = 60, 500 * time.Millisecond // each attempt spends a cent
	for _, i := range envoys {
		unleased := func() int { return must(d.envoys[i].Stat("llmlimit_fleet_unleased_total"))(d.t) }
		for n := 1; ; n++ {
			before := unleased()
			reply := d.clients[i].Load().Do(request("money"))
			if reply.Status != http.StatusOK {
				d.t.Fatalf("Envoy %d answered %d: %s", i, reply.Status, reply.Body)
			}
			if unleased() == before {
				break
			}
			if n == attempts {
				d.t.Fatalf("Envoy %d still admits on its share", i)
			}
			time.Sleep(pause)
		}
	}
}

// spendBudget calls the replicas in turn, until each says that the budget is spent.
func (d *deployment) spendBudget(t *testing.T, replicas ...int) {
	for n, quotas := 0, 0; quotas < len(replicas); n++ {
		switch reply := d.clients[replicas[n%len(replicas)]].Load().Do(request("money")); {
		case n > 3*budgetCalls:
			t.Fatalf("the budget is not spent after %d calls", n)
		case reply.Status == http.StatusOK:
			quotas = 0
		case reply.Header.Get("x-llmlimit-class") == "quota" && reply.Header.Get("x-should-retry") == "false":
			quotas++
		case reply.Header.Get("x-llmlimit-reason") != "money:budget/month":
			t.Fatalf("status %d: %s", reply.Status, reply.Body)
		}
	}
}
