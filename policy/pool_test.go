package policy

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestPoolErrorsNameTheFieldAndNoSecret(t *testing.T) {
	const (
		short, prefixed, upper = "hunter2", "sk-proj-hunter2hunter2", "AKIAHUNTER2HUNTER2AB"
		plain                  = `{"name":"u","url":"https://a.example/v1"}`
		first                  = "pools[0].upstreams[0]"
	)
	pool := func(upstreams string) string { return `{"name":"p","upstreams":[` + upstreams + `]}` }
	pools := func(list string) string { return `{"tenant":"namespace","pools":[` + list + `]}` }
	url := func(text string) string { return pools(pool(`{"name":"u","key_env":"K","url":"` + text + `"}`)) }
	with := func(keys string) string { return pools(pool(plain[:len(plain)-1] + "," + keys + "}")) }
	match := func(keys string) string {
		return pools(`{"name":"p","match":{` + keys + `},"upstreams":[` + plain + `]}`)
	}
	several := func(n int, format string) string {
		items := make([]string, n)
		for i := range items {
			items[i] = fmt.Sprintf(format, i)
		}
		return strings.Join(items, ",")
	}
	for _, c := range [][3]string{
		{url("api.openai.com/v1"), first + ".url", "expected a URL"},
		{url(prefixed), first + ".url", "expected a URL"},
		{url("https://a.example/v1#" + short), first + ".url", "expected a URL"},
		{url("https://me:" + short + "@a.example"), first + ".url", "holds a credential"},
		{url("https://a.example?key=" + short), first + ".url", "holds a credential"},
		{url("https://a.example?subscription-key=" + short), first + ".url", "holds a credential"},
		{url("https://a.example/completions?a=1&token=" + short), first + ".url", "holds a credential"},
		{url("https://a.example?code=" + prefixed), first + ".url", "holds a credential"},
		{url("https://a.example/{region}"), first + ".url", "a placeholder"},
		{url("http://:8080"), first + ".url", "needs a host name"},
		{url("https:///v1"), first + ".url", "needs a host name"},
		{url("https://a.example:70000"), first + ".url", "needs a host name"},
		{url("https://api.openai.com"), first + ".url", "lacks /v1"},
		{url("https://a.example/v1/chat/completions"), first + ".url", "one endpoint"},
		{url("https://a.example/v1/models/g:generateContent"), first + ".url", "one endpoint"},
		{url("https://a.openai.azure.com/openai/deployments/d"), first + ".url", "needs ?api-version="},
		{url("http://a.example/v1"), first + ".url", "clear text"},
		{url("http://10.0.0.1/v1"), first + ".url", "clear text"},
		{url("http://134744072/v1"), first + ".url", "clear text"},
		{with(`"key_env":"` + prefixed + `"`), first + ".key_env", "not the key itself"},
		{with(`"key_env":"` + upper + `"`), first + ".key_env", "not the key itself"},
		{with(`"key_env":"$KEY"`), first + ".key_env", "with no $"},
		{with(`"key_env":"K","key_header":"Bearer ` + short + `"`), first + ".key_header", "name of a header"},
		{with(`"key_header":"x-api-key"`), first, "without key_env"},
		{with(`"key":"` + prefixed + `"`), first, "unknown key"},
		{with(`"model":"` + prefixed + `"`), first + ".model", "one model's name"},
		{with(`"model":"a\"b"`), first + ".model", "one model's name"},
		{with(`"tier":0`), first + ".tier", "1"},
		{with(`"weight":0`), first + ".weight", "0"},
		{with(`"api":"azure"`), first + ".api", "openai"},
		{with(`"via":"me:` + short + `@a.example"`), first + ".via", "no user or password"},
		{with(`"via":"https://a.example"`), first + ".via", "needs a host name"},
		{pools(pool(`{"name":"` + prefixed + `"}`)), first + ".name", "cannot be a name"},
		{pools(pool(`{"url":"https://a.example"}`)), first, "needs a name"},
		{pools(pool(`{"name":"u"}`)), first, "needs a url"},
		{pools(pool(plain + "," + strings.Replace(plain, `"u"`, `"U"`, 1))), "pools[0].upstreams[1]", "already named"},
		{pools(pool(`{"name":"a","url":"https://api.openai.com/v1"},{"name":"b","url":"https://api.anthropic.com"}`)), "pools[0].upstreams[1].url", "not translated"},
		{pools(pool(several(65, `{"name":"u%d","url":"https://a.example"}`))), "pools[0].upstreams[64]", "64 upstreams"},
		{pools(pool(plain) + `,{"name":"q","upstreams":[{"name":"u","url":"https://b.example"}]}`), "pools[1].upstreams[0]", "one account"},
		{pools(pool(plain) + "," + pool(plain)), "pools[1]", "already named"},
		{pools(several(1001, `{"name":"p%d","upstreams":[`+plain+`]}`)), "pools", "more than 1000"},
		{pools(pool("")), "pools[0]", "needs upstreams"},
		{pools(`{"upstreams":[` + plain + `]}`), "pools[0]", "needs a name"},
		{match(`"model":"!*"`), "pools[0].match.model", "can never fit"},
		{match(`"endpoint":"chats"`), "pools[0].match.endpoint", `did you mean "chat"`},
		{match(`"upstream":"u"`), "pools[0].match", "unknown key"},
		{match(`"key":"` + short + `"`), "pools[0].match.key", "expected a digest"},
		{`{"pools":[` + pool(`{"name":"u","url":"https://a.example","key_env":"K"}`) + `]}`, "pools[0]", "who may use it"},
		{`{"shadow":true,"pools":[` + pool(plain) + `]}`, "pools", "in shadow"},
		{`{"keys":{"` + short + `":"search"}}`, "keys", "expected a digest"},
		{`{"keys":{"sha256:0123456789abcdef":"` + prefixed + `"}}`, "keys[sha256:0123456789abcdef]", "cannot be a name"},
		{`{"tenant":"upstream"}`, "tenant", "who is calling"},
		{oneLimit(`"rpm":1,"match":{"upstream":"u"}`), "limits[0].match.upstream", "no pool has"},
	} {
		_, err := ParseConfig([]byte(c[0]))
		got, ok := errors.AsType[*ConfigError](err)
		if !ok || got.Field != c[1] || !strings.Contains(got.Reason, c[2]) || strings.Contains(strings.ToLower(got.Error()), short) {
			t.Errorf("%.200s:\n got %v\nwant %s: %s", c[0], err, c[1], c[2])
		}
	}
	for _, config := range []string{
		url("http://127.0.0.1:8080/v1"), url("http://[::1]:8080"), url("http://vllm"), url("http://vllm.models.svc:8000/v1"),
		url("HTTPS://A.Example:443/v1/"), with(`"key_env":"HF_TOKEN_OF_SEARCH","key_header":"X-Api-Key"`), `{"pools":null}`,
	} {
		mustParse(t, config)
	}
}
