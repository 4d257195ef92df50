package rego_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	opa "github.com/open-policy-agent/opa/v1/rego"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/ from the policy")

const (
	providersPage = "../docs/providers.md"
	clientsPage   = "../docs/clients.md"
)

// TestDocs checks the text between <!-- table:NAME --> and <!-- end --> in each page.
func TestDocs(t *testing.T) {
	pages := map[string]map[string]string{
		providersPage: {"endpoints": endpointsTable(t), "counting": countingTable(t), "reasons": reasonsTable(t)},
		clientsPage:   {"clients": clientsTable(t)},
	}
	for file, tables := range pages {
		old := string(must(os.ReadFile(file))(t))
		page := old
		for name, table := range tables {
			opening, closing := "<!-- table:"+name+" -->\n", "<!-- end -->"
			before, rest, opened := strings.Cut(page, opening)
			_, after, closed := strings.Cut(rest, closing)
			if !opened || !closed {
				t.Fatalf("%s has no place for the table %s", file, name)
			}
			page = before + opening + table + closing + after
		}
		if *update {
			if err := os.WriteFile(file, []byte(page), 0o644); err != nil {
				t.Fatal(err)
			}
		} else if page != old {
			t.Errorf("%s is stale: run go test ./rego -run TestDocs -update", file)
		}
	}
}

// query evaluates an expression over the policy and decodes its value.
func query[T any](t *testing.T, expression string) (value T) {
	t.Helper()
	results := must(opa.New(opa.Query(expression), opa.Load([]string{"."}, nil)).Eval(t.Context()))(t)
	if len(results) != 1 {
		t.Fatalf("%s has %d values", expression, len(results))
	}
	if err := json.Unmarshal(must(json.Marshal(results[0].Expressions[0].Value))(t), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func heading(names ...string) string {
	return row(names...) + strings.Repeat("|---", len(names)) + "|\n"
}

func code(values ...string) string {
	if len(values) == 0 {
		return ""
	}
	return "`" + strings.Join(values, "`, `") + "`"
}

func seconds(ms float64) string { return strconv.FormatFloat(ms/1000, 'f', -1, 64) + " s" }

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

const everyProvider = `{name: data.llmlimit.identify.row(name) | some name in data.llmlimit.stage.providers}`

func TestThePageNamesEveryProvider(t *testing.T) {
	page := string(must(os.ReadFile(providersPage))(t))
	for name := range query[map[string]any](t, everyProvider) {
		if !strings.Contains(page, code(name)) {
			t.Errorf("%s lacks %s", providersPage, name)
		}
	}
}

func endpointsTable(t *testing.T) string {
	endpoints := query[map[string]struct{ Evidence string }](t, "data.llmlimit.tables.endpoints")
	table := heading("An LLM call", "Endpoints")
	for _, kind := range [][2]string{
		{"path", "Always"},
		{"model", "If its body has that API's shape, or it comes from an LLM client"},
		{"body", "The same, even under the `provider` setting or on a host that serves other things"},
		{"client", "If it comes from an LLM client"},
	} {
		names := slices.DeleteFunc(sortedKeys(endpoints), func(name string) bool { return endpoints[name].Evidence != kind[0] })
		table += row(kind[1], code(names...))
	}
	return table
}

func countingTable(t *testing.T) string {
	providers := query[map[string]struct {
		Counting   map[string]any
		ByEndpoint map[string]map[string]any `json:"endpoint_counting"`
		ByHost     []struct {
			Hosts    []string
			Counting map[string]any
		} `json:"host_counting"`
		ByModel []struct {
			Models   []string
			Counting map[string]any
		} `json:"model_counting"`
	}](t, everyProvider)
	usage := query[map[string]any](t, "data.llmlimit.counting.usage")
	arrivals := map[any]string{"sum": "prompt + `max_tokens`", "larger": "the larger of the two", "input": "prompt"}
	table := heading("Provider and models", "On arrival", "Settled at (input, cache read, cache write, output)", "Enforced over")
	add := func(name string, layers ...map[string]any) {
		c := maps.Clone(usage)
		for _, layer := range layers {
			maps.Copy(c, layer)
		}
		settled := fmt.Sprintf("%v, %v, %v, %v", c["input"], c["cache_read"], c["cache_write"], c["output"])
		if c["final"] == true {
			settled = "never corrected"
		}
		var bursts []string
		for _, meter := range []string{"request", "token"} {
			if ms, _ := c[meter+"_burst_ms"].(float64); ms > 0 {
				bursts = append(bursts, seconds(ms)+" for "+meter+"s")
			}
		}
		arrival := arrivals[c["arrival"]]
		if c["input_holds_output"] == true {
			arrival += ", also against a limit on input"
		}
		table += row(name, arrival, settled, strings.Join(bursts, ", "))
	}
	for _, name := range sortedKeys(providers) {
		p := providers[name]
		if len(p.Counting) > 0 {
			add(name, p.Counting)
		}
		for _, endpoint := range sortedKeys(p.ByEndpoint) {
			add(name+", on the endpoint "+code(endpoint), p.ByEndpoint[endpoint])
		}
		for _, entry := range p.ByHost {
			add(name+", on the hosts "+code(entry.Hosts...), entry.Counting)
		}
		for _, entry := range p.ByModel {
			add(name+": "+code(entry.Models...), p.Counting, entry.Counting)
		}
	}
	add("the rest, and `count: usage`")
	return table
}

func reasonsTable(t *testing.T) string {
	reasons := query[map[string]struct{ Class, Means string }](t, "data.llmlimit.tables.reasons")
	table := heading("Class", "Reason", "Meaning")
	for _, class := range []string{"throttle", "acceleration", "quota", "overload", "oversize"} {
		for _, name := range sortedKeys(reasons) {
			if reasons[name].Class == class {
				table += row(code(class), code(name), reasons[name].Means)
			}
		}
	}
	return table
}

// clientsTable has one row for each way of retrying. The variants of a client are told apart only in sdks.rego.
func clientsTable(t *testing.T) string {
	noCap := query[float64](t, "data.llmlimit.tables.no_cap")
	clients := query[[]struct {
		SDK     string
		Retries int
		Ranges  []struct {
			From string
			Ms   float64
		}
	}](t, `[object.union(sdk, {"ranges": ranges}) |
		some sdk in array.concat(data.llmlimit.tables.sdks, [data.llmlimit.tables.unknown_sdk])
		ordered := sort([[data.llmlimit.text.version_parts(from), from, ms] | some from, ms in sdk.waits])
		ranges := [{"from": from, "ms": ms} | some [_, from, ms] in ordered]]`)
	type behaviour struct{ retries, waits string }
	var order []behaviour
	names := map[behaviour][]string{}
	for _, c := range clients {
		var waits []string
		for _, r := range c.Ranges {
			wait := cmp.Or(map[float64]string{0: "reads no hint", noCap: "no cap"}[r.Ms], seconds(r.Ms))
			if r.From != "0" {
				wait = "from " + r.From + ": " + wait
			}
			waits = append(waits, wait)
		}
		b := behaviour{strconv.Itoa(c.Retries), strings.Join(waits, "; ")}
		if names[b] == nil {
			order = append(order, b)
		}
		if !slices.Contains(names[b], c.SDK) {
			names[b] = append(names[b], c.SDK)
		}
	}
	table := heading("Client", "Retries", "Longest wait obeyed")
	for _, b := range order {
		table += row(code(names[b]...), b.retries, b.waits)
	}
	return table
}
