package cases_test

import (
	"encoding/base64"
	"strings"
	"testing"
)

func TestAFailureShowsNoSecretInAnyEncoding(t *testing.T) {
	const channel = `
name: orders
devices:
  - {name: store, type: queue}
  - {name: sign, type: transform, jq: '"${secret:KEY}" | @base64', meta: {key: '"${secret:KEY}" | @base64'}}
  - {name: later, type: queue, order_by: $body}
  - {name: note, type: log, message: '{{ $body }}'}
  - {name: erp, type: http-send, url: 'http://erp/{{ $body }}', headers: {X-Copy: '{{ $body }}'}}
  - {name: check, type: filter, keep: 'false', reason: 'got {{ $body }}'}
`
	const tests = `
tests:
  - name: passes
    input: {body: a}
    expect: {outcome: filtered, reason: "got "}
  - name: differs
    input: {body: a}
    expect:
      outcome: processed
      reason: other
      sent: {erp: [{target: other, body: other, headers: {X-Copy: other}}]}
      message: {body: other, key: other, meta: {key: other}}
  - name: counts
    input: {body: a}
    expect: {sent: {erp: []}}
`
	report, text := run(t, map[string]string{"orders.yaml": channel, "orders.test.yaml": "env: {KEY: real-s3cret}" + tests})
	if len(report.Results) != 3 || report.Results[0].Failures != nil || len(report.Results[1].Failures) != 8 || len(report.Results[2].Failures) != 1 {
		t.Fatalf("the report is:\n%s", text)
	}
	if strings.Contains(text, base64.StdEncoding.EncodeToString([]byte("real-s3cret"))[:12]) {
		t.Errorf("the secret shows in:\n%s", text)
	}

	// A placeholder is no secret, so the author sees what differs.
	_, text = run(t, map[string]string{"orders.yaml": channel, "orders.test.yaml": tests})
	if !strings.Contains(text, base64.StdEncoding.EncodeToString([]byte("placeholder0"))) {
		t.Errorf("the values are missing from:\n%s", text)
	}
}
