package record_test

import (
	"maps"
	"reflect"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
)

// These texts are in users' databases, and must always read the same.
func TestTheStoredFormats(t *testing.T) {
	const history = `{"n":1,"d":"erp","o":"cancel","r":"503 <busy>","t":5,"us":7,"node":"a","log":[{"l":"warn","t":"x"}],"x":{"q":"POST /","s":"503","b":"no","cut":true},"repeats":2,"since":1}
{"o":"requeue","t":9,"until":11,"by":"admin"}
`
	steps := []record.Step{
		{Attempt: 1, Device: "erp", Outcome: "cancel", Reason: "503 <busy>", At: 5, Took: 7, Node: "a", Repeats: 2, Since: 1,
			Log: []record.Line{{Level: "warn", Text: "x"}}, Exchange: &record.Exchange{Request: "POST /", Status: "503", Reply: "no", Cut: true}},
		{Outcome: "requeue", At: 9, Until: 11, By: "admin"},
	}
	if got := record.Append("", steps...); got != history || !reflect.DeepEqual(record.Steps(history), steps) {
		t.Errorf("the history is written as %s and read as %+v", got, record.Steps(history))
	}

	const encoded = `{"b":{"type":"binary","label":"png","bytes":"iQA="},"n":{"type":"number","text":"1.10"},"odd":{"type":"text","bytes":"/w=="},"s":"é"}`
	meta := devices.Metadata{"s": devices.Text("é"), "n": devices.Number("1.10"), "odd": devices.Text("\xff"),
		"b": {Type: devices.TypeBinary, Label: "png", Data: "\x89\x00"}}
	if got := record.EncodeMeta(meta); got != encoded || !maps.Equal(record.DecodeMeta(encoded), meta) {
		t.Errorf("the metadata is written as %s and read as %v", got, record.DecodeMeta(encoded))
	}
}

func TestTheStoredFormatOfTypedFields(t *testing.T) {
	const history = `{"k":"call","n":1,"d":"split","o":"pass","t":5,"next":["c/q"],"parts":3}
{"k":"call","o":"fail","t":6,"gave_up":true,"program_failed":true,"x":{"p":"http","c":502,"no_body":true},"target":"t","safe":true}
`
	steps := []record.Step{
		{Kind: record.Call, Attempt: 1, Device: "split", Outcome: "pass", At: 5, Next: []string{"c/q"}, Parts: 3},
		{Kind: record.Call, Outcome: "fail", At: 6, GaveUp: true, ProgramFailed: true, Target: "t", ReasonHasNoMessageData: true,
			Exchange: &record.Exchange{Protocol: devices.HTTP, Code: 502, NoBody: true}},
	}
	if got := record.Append("", steps...); got != history || !reflect.DeepEqual(record.Steps(history), steps) {
		t.Errorf("the history is written as %s and read as %+v", got, record.Steps(history))
	}
}

func TestALongHistoryKeepsItsEndsAndCountsTheRest(t *testing.T) {
	var history string
	for n := range int32(500) {
		history = record.Append(history, record.Step{Attempt: n + 1, Device: "d", Outcome: "fail"})
	}
	steps := record.Steps(history)
	gap := steps[50]
	if len(steps) != 200 || steps[49].Attempt != 50 || steps[199].Attempt != 500 || gap.Outcome != record.Omitted || gap.Repeats != 301 {
		t.Fatalf("%d steps, with the gap %+v", len(steps), gap)
	}
}

func TestErasingKeepsOnlyWhatCannotQuoteTheMessage(t *testing.T) {
	const note = "; details were erased with the body"
	for _, c := range []struct {
		step record.Step
		want string
	}{
		{record.Step{Outcome: "fail", Reason: `jq: cannot add: string ("4111")`}, "the device failed" + note},
		{record.Step{Outcome: "filter", Reason: "not for 4111", Log: []record.Line{{Text: "4111"}}}, "the message was filtered" + note},
		{record.Step{Outcome: "filter", Reason: "unpaid", ReasonHasNoMessageData: true}, "unpaid"},
		// An untyped step has no code, so only a standard status is kept of its text.
		{record.Step{Outcome: "fail", Reason: "4111", Exchange: &record.Exchange{Status: "404 Not Found"}}, "404 Not Found" + note},
		{record.Step{Outcome: "fail", Reason: "4111", Exchange: &record.Exchange{Request: "GET /4111", Status: "404 4111"}}, "the device failed" + note},
		{record.Step{Outcome: "pass", Target: "/files/4111"}, ""},
		{record.Step{Outcome: "cancel", Reason: "no answer from 4111.example: connection refused"}, "connection refused" + note},
		{record.Step{Outcome: "fail", Reason: "4111", Restricted: true, Exchange: &record.Exchange{
			Protocol: devices.HTTP, Code: 404, Request: "GET /4111", Status: "404 4111", Reply: "4111",
		}}, "404 Not Found" + note},
		{record.Step{Outcome: "pass", Reason: "handed over to c/q"}, "handed over to c/q"},
	} {
		c.step.Device = "d"
		history, reason := record.Append("", c.step), c.step.WithoutRestrictedText().Reason
		for range 2 {
			history, reason = record.RemoveContent(history, reason)
			if strings.Contains(history, "4111") || reason != c.want {
				t.Errorf("what is left is %q and %q, want the reason %q", history, reason, c.want)
			}
		}
	}
	if _, reason := record.RemoveContent("", "4111"); reason != note[2:] {
		t.Errorf("without a history the reason is %q", reason)
	}
}
