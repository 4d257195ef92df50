package books_test

import (
	"fmt"
	"io"
	"math"
	"math/big"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

const priceList = `{"tenant":"header:x-team","pacing":false,"prices":{
	"gpt": {"input":1.25,"cache_read":0.125,"output":10,"tiers":{"flex":0.5},"above":{"200k":{"input":2.5,"output":15}},"providers":{"azure":1.1}},
	"sonnet": {"input":3,"cache_read":0.3,"cache_write":3.75,"output":15,"web_search":0.01,"tiers":{"fast":2}},
	"gemini": {"input":0.075,"audio_input":0.7,"output":0.3},
	"embed": {"input":0.02,"output":0},
	"painter": {"image":0.04}}}`

// sale is one call, with what its provider would put on the invoice.
type sale struct {
	host, path, model, answer string
	status                    int
	// micros is nil for a call that has no price, or costs nothing.
	micros *big.Rat
}

// charge multiplies counts by prices, which come in turn. It shares no code and no floating point with the filter.
func charge(terms ...any) *big.Rat {
	sum := new(big.Rat)
	for i := 0; i < len(terms); i += 2 {
		price, _ := new(big.Rat).SetString(terms[i+1].(string))
		sum.Add(sum, price.Mul(price, big.NewRat(int64(terms[i].(int)), 1)))
	}
	return sum
}

func saleNumber(n int) sale {
	random := rand.New(rand.NewPCG(18, uint64(n)))
	in, cached, out, few := 1+random.IntN(9000), random.IntN(9000), 1+random.IntN(2000), 1+random.IntN(3)
	chat := fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}`, in+cached, out, cached)
	s := sale{host: "api.openai.com", path: "/v1/chat/completions", model: "gpt", status: http.StatusOK}
	switch random.IntN(12) {
	case 0:
		s.answer, s.micros = `{"model":"gpt-2026-01-01",`+chat+`}}`, charge(in, "1.25", cached, "0.125", out, "10")
	case 1:
		s.answer = `data: {"service_tier":"flex","choices":[{"delta":{"content":"Hi"}}]}` + "\n\n" + `data: {"service_tier":"flex",` + chat + "}}\n\ndata: [DONE]\n\n"
		s.micros = charge(in, "0.625", cached, "0.0625", out, "5")
	case 2:
		s.path, s.answer = "/v1/responses", fmt.Sprintf(`{"usage":{"input_tokens":%d,"output_tokens":%d}}`, 200_000+in, out)
		s.micros = charge(200_000+in, "2.5", out, "15")
	case 3:
		s.host, s.path, s.model = "acme.openai.azure.com", "/openai/deployments/prod/chat/completions", "prod"
		s.answer, s.micros = `{"model":"gpt",`+chat+`}}`, charge(in, "1.375", cached, "0.1375", out, "11")
	case 4:
		s.host, s.path, s.model = "api.anthropic.com", "/v1/messages", "sonnet"
		s.answer = fmt.Sprintf(`{"usage":{"input_tokens":%d,"cache_creation_input_tokens":%d,"cache_creation":{"ephemeral_1h_input_tokens":%d},`+
			`"output_tokens":%d,"speed":"fast","server_tool_use":{"web_search_requests":%d}}}`, in, cached+7, cached, out, few)
		s.micros = charge(in, "6", cached, "12", 7, "7.5", out, "30", few, "10000")
	case 5:
		s.host, s.path, s.model = "generativelanguage.googleapis.com", "/v1beta/models/gemini:generateContent", "gemini"
		s.answer = fmt.Sprintf(`{"usageMetadata":{"promptTokenCount":%d,"candidatesTokenCount":%d,"thoughtsTokenCount":%d,"promptTokensDetails":[{"modality":"AUDIO","tokenCount":%d}]}}`,
			in+cached, out, few, cached)
		s.micros = charge(in, "0.075", cached, "0.7", out+few, "0.3")
	case 6:
		s.path, s.model, s.answer, s.micros = "/v1/embeddings", "embed", fmt.Sprintf(`{"usage":{"prompt_tokens":%d,"total_tokens":%[1]d}}`, few), charge(few, "0.02")
	case 7:
		s.path, s.model, s.answer, s.micros = "/v1/images/generations", "painter", `{"data":[{"url":"a"}`+strings.Repeat(`,{"url":"b"}`, few)+`]}`, charge(1+few, "40000")
	case 8:
		s.host, s.path, s.model = "openrouter.ai", "/api/v1/chat/completions", "routed"
		s.answer, s.micros = fmt.Sprintf(`{%s,"cost":0.%08d}}`, chat, in), charge(in, "0.01")
	case 9:
		s.model, s.answer = "unlisted", `{`+chat+`}}`
	case 10:
		s.status, s.answer = http.StatusTooManyRequests, `{"error":{"code":"insufficient_quota","message":"You exceeded your current quota."}}`
	default:
		s.status, s.answer = http.StatusBadRequest, `{"error":{"message":"No."}}`
	}
	return s
}

func TestTheMetricTheLogAndTheInvoiceAgree(t *testing.T) {
	const calls, workers = 10_000, 2
	teams := []string{"search", "support", "research"}
	logFile := filepath.Join(t.TempDir(), "access.log")
	p := rig.Start(t, rig.Setup{
		Target: rig.Target{Envoy: rig.Newest(), Install: rig.Flag}, Config: priceList, Workers: workers,
		AccessLog: rig.Object{"path": logFile, "log_format": rig.Object{"text_format_source": rig.Object{
			"inline_string": "%REQ(x-sale)% %FILTER_STATE(wasm.llmlimit_tenant:PLAIN)% %FILTER_STATE(wasm.llmlimit_cost_micros:PLAIN)%\n",
		}}},
		Upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			n, _ := strconv.Atoi(r.Header.Get("x-sale"))
			s := saleNumber(n)
			w.WriteHeader(s.status)
			_, _ = io.WriteString(w, s.answer)
		}),
	})
	err := p.Flood(0, calls, func(n int) (string, int) {
		s, header := saleNumber(n), rig.Header{"x-sale": strconv.Itoa(n), "x-team": teams[n%len(teams)], "authorization": "Bearer dummy"}
		return rig.Raw(s.host, s.path, header, strings.Replace(question, "gpt", s.model, 1)), s.status
	})
	var log []byte
	if err != nil || !rig.Await(func() bool { log, _ = os.ReadFile(logFile); return strings.Count(string(log), "\n") == calls }) {
		t.Fatalf("%v; the log has %d lines", err, strings.Count(string(log), "\n"))
	}

	// The invoice has a sum for each team and host and model, as the metric has.
	invoice, unpriced := map[[3]string]*big.Rat{}, 0
	for line := range strings.Lines(string(log)) {
		fields := strings.Fields(line)
		n, _ := strconv.Atoi(fields[0])
		s := saleNumber(n)
		logged, priced := new(big.Rat).SetString(fields[2])
		if priced != (s.micros != nil) || priced && logged.Cmp(s.micros) != 0 || fields[1] != teams[n%len(teams)] {
			t.Fatalf("the log has %q, and the invoice %v, for %+v", line, s.micros, s)
		}
		if s.model == "unlisted" {
			unpriced++
		}
		if key := [3]string{fields[1], providers[s.host], strings.Replace(s.model, "prod", "gpt", 1)}; priced {
			if invoice[key] == nil {
				invoice[key] = new(big.Rat)
			}
			invoice[key].Add(invoice[key], s.micros)
		}
	}
	var total, worst float64
	for key, sum := range invoice {
		want, _ := sum.Float64()
		got := float64(p.Metric("llmlimit_spend_micros_total", key[:]...))
		total, worst = total+want, max(worst, math.Abs(got-want))
		if math.Abs(got-want) > 0.5*workers {
			t.Errorf("%v: the metric has %.0f micros, and the invoice %.3f", key, got, want)
		}
	}
	if got := p.Metric("llmlimit_unpriced_calls_total"); got != unpriced {
		t.Errorf("%d calls were counted as having no price, want %d", got, unpriced)
	}
	t.Logf("the log and the invoice have %.3f micros, and the metric %d. Of its %d series the worst is %.2f off", total, p.Metric("llmlimit_spend_micros_total"), len(invoice), worst)
}

var providers = map[string]string{
	"api.openai.com": "openai", "acme.openai.azure.com": "azure", "api.anthropic.com": "anthropic",
	"generativelanguage.googleapis.com": "gemini", "openrouter.ai": "openrouter",
}
