package record_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
)

func isSend(device string) bool { return strings.HasPrefix(device, "send") }

func call(device string, outcome devices.Outcome) record.Step {
	step := record.Step{Kind: record.Call, Attempt: 1, Device: device, Outcome: string(outcome)}
	if isSend(device) {
		step.Exchange = &record.Exchange{Protocol: devices.HTTP, Request: "POST /"}
	}
	return step
}

func rewrite(device, old string) record.Step {
	step := call(device, devices.Passed)
	step.Rewrote = true
	step.Replaced = record.NewBodyCopy([]byte(old), "")
	return step
}

func built(outcome devices.Outcome, body string) record.Step {
	step := call("send", outcome)
	step.Request = &record.Request{Body: record.NewBodyCopy([]byte(body), "")}
	return step
}

// describeSent lists what the steps sent: a version, or the bytes of a copy.
func describeSent(history string, runsPreQueue bool) string {
	var all []string
	for _, sent := range (record.Path{IsDestination: isSend, RunsPreQueue: runsPreQueue}).SentBodies(record.Steps(history)) {
		if sent.Copy != nil {
			all = append(all, fmt.Sprintf("%s/%d", sent.Copy.Bytes, sent.Copy.Size))
		} else if sent.Version != "" {
			all = append(all, string(sent.Version))
		}
	}
	return strings.Join(all, " ")
}

func TestAHistoryKeepsEachSentBodyOnce(t *testing.T) {
	type steps = []record.Step
	pass := call("send", devices.Passed)
	setBack := rewrite("queue", "looked up")
	setBack.Kind = record.SetBack
	for _, c := range []struct {
		name     string
		attempts []steps
		want     string
		copies   int
	}{
		{"a transform and a send", []steps{{rewrite("shape", "in"), pass}}, "final", 0},
		{"a reply replaces the received body", []steps{{rewrite("send", "in")}}, "received", 0},
		{"a reply replaces a changed body", []steps{{rewrite("shape", "in"), rewrite("send", "out")}}, "out/3", 1},
		{"a body that is not sent", []steps{{pass, rewrite("a", "in"), rewrite("b", "mid"), pass}}, "received final", 0},
		{"retries", []steps{{rewrite("shape", "in"), call("send", devices.Failed)}, {pass, rewrite("b", "out")}}, "out/3 out/3", 1},
		{"a probe is set back", []steps{{rewrite("lookup", "in"), call("send", devices.Failed), setBack}}, "looked up/9", 1},
		{"a built body is retried", []steps{{built(devices.Failed, "own")}, {built(devices.Failed, "own")}, {built(devices.Passed, "new")}},
			"own/3 own/3 new/3", 2},
		{"an outage", []steps{{built(devices.Cancelled, "own")}, {built(devices.Cancelled, "own")}}, "own/3", 1},
		{"a long body", []steps{{built(devices.Passed, "0123456789abc")}}, "0123456789/13", 1},
		{"too many bodies", []steps{{built(devices.Failed, "aaaaaaaaaa"), built(devices.Failed, "bbbbbbbbbb"), built(devices.Failed, "cccccccccc"),
			built(devices.Failed, "dddddddddd")}, {built(devices.Passed, "e")}}, "unkept bbbbbbbbbb/10 cccccccccc/10 dddddddddd/10 e/1", 4},
	} {
		var history string
		for _, attempt := range c.attempts {
			history = record.AppendAttempt(history, attempt, isSend, 10)
		}
		if got := describeSent(history, true); got != c.want || strings.Count(history, `"b":"`) != c.copies {
			t.Errorf("%s: the bodies are %q, want %q in %d copies:\n%s", c.name, got, c.want, c.copies, history)
		}
	}
}

func TestAStepShowsNoBodyThatItDidNotSend(t *testing.T) {
	for history, want := range map[string]string{
		`{"k":"call","n":1,"d":"send","o":"pass","x":{"p":"http","no_body":true}}`:        "",
		`{"k":"call","n":1,"d":"send","o":"pass","x":{"p":"sql","q":"INSERT"}}`:           "",
		`{"k":"call","n":1,"d":"send","o":"fail","r":"url: null"}`:                        "",
		`{"n":1,"d":"send","o":"pass","x":{"q":"GET http://erp/1"}}`:                      "",
		`{"n":1,"d":"send","o":"pass","x":{"q":"DELETE http://erp/1"}}`:                   "received",
		`{"k":"call","n":1,"d":"send","o":"pass","x":{"p":"http","sent":"0a"}}`:           "unkept",
		`{"k":"call","d":"send","o":"pass","x":{"p":"http","q":"POST before the split"}}`: "unkept",
		`{"k":"operator","o":"move"}` + "\n" + `{"k":"call","n":1,"d":"send","o":"pass"}`: "final",
	} {
		if got := describeSent(history+"\n", false); got != want {
			t.Errorf("%s gives %q, want %q", history, got, want)
		}
	}
}

func TestErasingRemovesEveryCopyAndField(t *testing.T) {
	const secret = "Ann"
	requeue := record.OperatorStep(string(record.Requeue), "admin", "")
	requeue.Replaced = record.NewBodyCopy([]byte(secret), "")
	withFields := built(devices.Passed, secret)
	withFields.Request.Fields = map[string]string{"$1": secret}
	history := record.Append("", rewrite("shape", secret), withFields, requeue)
	encoded := base64.StdEncoding.EncodeToString([]byte(secret))
	erased, _ := record.RemoveContent(history, "")
	if strings.Count(history, encoded) != 3 || strings.Contains(erased, encoded) || strings.Contains(erased, secret) {
		t.Errorf("erasing\n%sleft\n%s", history, erased)
	}
}
