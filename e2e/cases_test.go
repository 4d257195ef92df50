package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"strconv"
	"testing"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

// refusalCase is a response that a provider has given, and what it means.
type refusalCase struct {
	ID, Host, Path, Body string
	Status               int
	Headers              rig.Header
	Want                 struct {
		Class  string
		Retry  *bool
		WaitMs *int `json:"wait_ms"`
	}
}

// loadCases reads the repository's cases, and those in the file that LLMLIMIT_CASES names.
func loadCases(t *testing.T) (cases []refusalCase) {
	files := []string{rig.Path("rego", "testdata", "refusals.jsonl")}
	if more := os.Getenv("LLMLIMIT_CASES"); more != "" {
		files = append(files, more)
	}
	for _, name := range files {
		file, err := os.Open(name)
		if err != nil {
			t.Fatal(err)
		}
		before := len(cases)
		for decoder := json.NewDecoder(file); decoder.More(); {
			var c refusalCase
			if err := decoder.Decode(&c); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			cases = append(cases, c)
		}
		file.Close()
		if len(cases) == before {
			t.Fatalf("%s holds no cases", name)
		}
	}
	return cases
}

func TestRefusalCases(t *testing.T) {
	cases := loadCases(t)
	upstream := script{}
	for i, c := range cases {
		upstream[strconv.Itoa(i)] = canned{c.Status, c.Headers, c.Body}
	}
	each(t, envoys, func(t *testing.T, target rig.Target) {
		p := rig.Start(t, rig.Setup{Target: target, Upstream: upstream})
		for i, c := range cases {
			t.Run(c.ID, func(t *testing.T) {
				request := scripted(strconv.Itoa(i), i%2 == 1)
				request.Host, request.Path = c.Host, c.Path
				if !target.Exact() { // only a retry is answered from what the first refusal showed
					request.Header["user-agent"], request.Header["x-stainless-retry-count"] = "OpenAI/Python 3.77.0", "0"
				}
				got := p.Do(request)
				want(t, got, c.Status, nil)
				wantBody(t, got, c.Body)
				switch {
				case c.Status == http.StatusOK: // its headers are gone before any error is seen
				case target.Exact() || c.Body == "":
					c.check(t, got)
				case c.Want.Class == "quota":
					request.Header["x-stainless-retry-count"] = "1"
					want(t, p.Do(request), http.StatusTooManyRequests, rig.Header{headerClass: "quota", headerSource: "local", headerRetry: "false"})
				}
			})
		}
	})
}

func (c refusalCase) check(t *testing.T, got rig.Reply) {
	t.Helper()
	if c.Want.Class == "none" {
		want(t, got, c.Status, rig.Header{headerClass: "", headerSource: "", headerWait: "", headerRetry: c.Headers[headerRetry]})
		return
	}
	want(t, got, c.Status, rig.Header{headerClass: c.Want.Class, headerSource: "upstream"})
	if c.Want.Retry != nil {
		want(t, got, c.Status, rig.Header{headerRetry: strconv.FormatBool(*c.Want.Retry)})
		if !*c.Want.Retry {
			// A client that is not known keeps a wait of over a minute.
			kept := ""
			if seconds, _ := strconv.Atoi(c.Headers["retry-after"]); seconds > 60 && got.Header.Get(headerWait) != "" {
				kept = c.Headers["retry-after"]
			}
			want(t, got, c.Status, rig.Header{"retry-after": kept, "retry-after-ms": ""})
		}
	}
	if c.Want.WaitMs != nil {
		// A provider may state a wait twice, once in whole seconds.
		const allowance = 1000
		if wait := number(t, got, headerWait); wait < *c.Want.WaitMs || wait > *c.Want.WaitMs+allowance {
			t.Errorf("the wait is %d ms, want %d", wait, *c.Want.WaitMs)
		}
	}
}
