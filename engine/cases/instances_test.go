package cases_test

import (
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/engine/cases"
)

const partners = `name: p-${instance.name}
instances:
  - {name: a, url: "http://a", code: 201, key: "${secret:A_KEY}", only_a: x}
  - {name: b, url: "${B_URL}", code: 202, key: "${secret:B_KEY}"}
devices:
  - {name: store, type: queue}
  - {name: erp, type: http-send, url: "${instance.url}", body: '{key: "${instance.key}", id: .id}'}
  - {name: copy, type: branch, routes: [{to: "log-${instance.name}/store"}]}
`

func runForInstances(t *testing.T, tests string) string {
	t.Helper()
	_, text := run(t, map[string]string{
		"orders.yaml": partners, "orders.test.yaml": tests, "logs.yml": "- {name: a}\n- {name: b}\n",
		"log.yaml": "name: log-${instance.name}\ninstances: logs.yml\ndevices: [{name: store, type: queue}, {name: out, type: http-send, url: 'http://log'}]",
	})
	return text
}

func TestATestRunsForEachInstance(t *testing.T) {
	t.Parallel()
	got := runForInstances(t, `env: {B_URL: "http://b", A_KEY: real-key}
x-input: &input
  json:
    id: ${instance.code}
tests:
  - name: all
    input: *input
    replies: {erp: {status: "${instance.code}"}}
    expect:
      route: ["p-${instance.name}/store", "log-${instance.name}/store"]
      sent:
        erp:
          target: POST ${instance.url}
          json:
            key: ${instance.key}
            id: ${instance.code}
        log-${instance.name}/out: *input
  - {name: one, instance: a, input: {json: {id: "${instance.only_a} $${instance.x} ${HOME}"}}, expect: {message: {base64: eyJpZCI6InggJHtpbnN0YW5jZS54fSAke0hPTUV9In0=}}}
  - {name: listed, instance: [p-a, b], input: {json: {}}, expect: {sent: {erp: {target: "POST http://a"}}}}
`)
	var verdicts []string
	for line := range strings.Lines(got) {
		if !strings.HasPrefix(line, " ") {
			verdicts = append(verdicts, strings.Replace(line, " orders.test.yaml:", "", 1))
		}
	}
	const want = "ok   all [p-a]\nok   one [p-a]\nok   listed [p-a]\nok   all [p-b]\nFAIL listed [p-b]\n"
	if strings.Join(verdicts, "") != want || !strings.Contains(got, "orders.test.yaml:19: ") {
		t.Errorf("got:\n%s", got)
	}
}

func TestFindingsOfTestsForInstances(t *testing.T) {
	t.Parallel()
	const env = "env: {B_URL: 'http://b'}\n"
	for tests, want := range map[string]string{
		oneTest("instance: a, input: {json: {}}, expect: {outcome: processed}"): "ok   orders.test.yaml: t [p-a]\n",
		oneTest("instance: p-c, input: {json: {}}, expect: {outcome: processed}"): `orders.test.yaml:2:15: tests[0].instance: ` +
			`"p-c" is no instance of the channel's file; did you mean "p-a"?` + "\n",
		env + oneTest("input: {body: '${instance.only_a}'}, expect: {outcome: processed}"): `orders.test.yaml:3:29: the instance has no value for "only_a"; ` +
			"give it one, or write ${instance.only_a:-default} (instance p-b, line 4 of orders.yaml)\n",
		env + oneTest("input: {body: '${instance.url}'}, expect: {outcome: processed}, colour: red"): `orders.test.yaml:3:79: tests[0]: unknown key "colour"; ` +
			"use name, instance, queue, input, replies or expect\n",
	} {
		if got := runForInstances(t, tests); got != want {
			t.Errorf("%s\ngot  %swant %s", tests, got, want)
		}
	}
}

func TestAChannelWithoutInstancesReadsATestAsItIsWritten(t *testing.T) {
	t.Parallel()
	for test, want := range map[string]string{
		"input: {body: '${instance.a}'}, expect: {message: {base64: JHtpbnN0YW5jZS5hfQ==}}": "ok   orders.test.yaml: t\n",
		"input: {body: '${instance.a}'}, expect: {outcome: lost}":                           `"lost" is not a choice`,
		"instance: a, input: {body: a}, expect: {outcome: processed}":                       "the channel's file has no instances",
	} {
		if _, got := runTests(t, oneTest(test)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", test, got, want)
		}
	}
}

func TestAWrittenTestKeepsABodyThatLooksLikeAReference(t *testing.T) {
	t.Parallel()
	text, err := cases.Marshal(cases.File{Tests: []cases.Test{{
		Name: "t", Instance: []string{"p-a"}, Input: cases.Message{Content: cases.ContentOf([]byte(`{"id":"${instance.x} $${instance.y"}`))},
		Expect: cases.Expect{Message: &cases.Message{Content: cases.Content{Base64: "eyJpZCI6IiR7aW5zdGFuY2UueH0gJCR7aW5zdGFuY2UueSJ9"}}},
	}}})
	if got := runForInstances(t, string(text)); err != nil || got != "ok   orders.test.yaml: t [p-a]\n" {
		t.Errorf("got %s, %v for:\n%s", got, err, text)
	}
}
