package cases_test

import (
	"strings"
	"testing"
)

func TestDoubtfulRepliesAndTheirAttempts(t *testing.T) {
	t.Parallel()
	const policy = ", retry: {attempts: 2}"
	for _, c := range []struct {
		settings, reply, outcome, sent string
		passes                         bool
	}{
		{"", "{status: 500}", "errored", "[{}, {}, {}]", true},
		{"", "{status: 500}", "errored", "[{}]", true},
		{"", "{status: 500}", "errored", "[{}, {}]", false},
		{"", "[{status: 502}, {}]", "processed", "[{}, {}]", true},
		{"", "{status: 404}", "errored", "[{}]", true},
		{"", "{status: 403, headers: {retry-after: '5'}}", "queued", "[{}]", true},
		{policy, "{status: 404}", "errored", "[{}]", true},
		{policy, "{status: 404}", "errored", "[{}, {}]", true},
		{policy, "{status: 500}", "errored", "[{}]", false},
		{", on_reply: [{status: 200, then: retry}]", "{}", "errored", "[{}]", false},
		{", on_reply: [{when: '$headers.busy == \"1\"', then: wait}]", "{headers: {Busy: '1'}}", "queued", "[{}]", true},
	} {
		_, got := run(t, map[string]string{
			"orders.yaml":      "{name: orders, devices: [{name: store, type: queue}, {name: erp, type: http-send, url: 'http://erp'" + c.settings + "}]}",
			"orders.test.yaml": oneTest("input: {body: x}, replies: {erp: " + c.reply + "}, expect: {outcome: " + c.outcome + ", sent: {erp: " + c.sent + "}}"),
		})
		if strings.HasPrefix(got, "ok") != c.passes {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestASecretInASentBodyIsNotShown(t *testing.T) {
	t.Parallel()
	for program, want := range map[string]string{`{key: "${secret:KEY}"}`: "[redacted]", `{key: ("${secret:KEY}" | @base64)}`: "not shown"} {
		_, got := run(t, map[string]string{
			"orders.yaml":      "{name: orders, devices: [{name: store, type: queue}, {name: erp, type: http-send, url: 'http://erp', body: '" + program + "'}]}",
			"orders.test.yaml": "env: {KEY: 'hunter2\"\\'}\n" + oneTest("input: {body: x}, expect: {sent: {erp: {json: {key: other}}}}"),
		})
		if !strings.Contains(got, want) || strings.Contains(got, "hunter") || strings.Contains(got, "aHVudGVy") {
			t.Errorf("%s: %s", program, got)
		}
	}
}
