package sqs

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/sqs/internal/sqsproxy"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

// processAll checks the outcomes. want lists their names, separated by spaces.
func processAll(t *testing.T, s *sender, messages []*devices.Message, want string) []devices.Result {
	t.Helper()
	results := s.ProcessBatch(t.Context(), messages)
	var got []string
	for _, r := range results {
		got = append(got, string(r.Outcome))
	}
	if !slices.Equal(got, strings.Fields(want)) {
		t.Fatalf("got %+v, want %s", results, want)
	}
	return results
}

// keyed makes messages whose keys are the first letters of their bodies.
func keyed(bodies ...string) (messages []*devices.Message) {
	for _, body := range bodies {
		m := text(body)
		m.Key, m.IdempotencyKey = body[:1], body
		messages = append(messages, m)
	}
	return messages
}

func keyless(bodies ...string) []*devices.Message {
	messages := keyed(bodies...)
	for _, m := range messages {
		m.Key = ""
	}
	return messages
}

// requestSizes returns how many messages each request to send held.
func requestSizes(p *sqsproxy.Proxy) (sizes []int) {
	for _, c := range p.Calls("") {
		if strings.HasPrefix(c.Action, "SendMessage") {
			sizes = append(sizes, max(1, len(c.Input.Entries)))
		}
	}
	return sizes
}

// A flakySQS fails the chosen bodies once each, and records the others in the
// order in which it accepted them.
type flakySQS struct {
	mu    sync.Mutex
	codes map[string]string // by body; an empty code leaves the entry out of the reply
	taken []string
}

func (s *flakySQS) interceptors() sqsproxy.Interceptors {
	return sqsproxy.Interceptors{"SendMessage": s.serve, "SendMessageBatch": s.serve}
}

func (s *flakySQS) serve(x *sqsproxy.Request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	type sent struct{ ID, MessageBody string }
	var in struct {
		sent
		Entries []sent
	}
	_ = json.Unmarshal(x.Body, &in)
	if in.Entries == nil {
		in.Entries = []sent{in.sent}
	}
	var done, failed []map[string]any
	for _, e := range slices.Backward(in.Entries) {
		code, fails := s.codes[e.MessageBody]
		delete(s.codes, e.MessageBody)
		if !fails {
			s.taken = append(s.taken, e.MessageBody)
			done = append(done, map[string]any{"Id": e.ID, "MessageId": "id-" + e.MessageBody})
		} else if code != "" {
			failed = append(failed, map[string]any{"Id": e.ID, "Code": code, "SenderFault": code != "InternalError"})
		}
	}
	switch {
	case x.Action == "SendMessageBatch":
		x.Answer(http.StatusOK, map[string]any{"Successful": done, "Failed": failed})
	case done != nil:
		x.Answer(http.StatusOK, done[0])
	default:
		x.Refuse(http.StatusBadRequest, failed[0]["Code"].(string))
	}
	return true
}

func (s *flakySQS) order(prefix string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(slices.DeleteFunc(slices.Clone(s.taken), func(body string) bool { return !strings.HasPrefix(body, prefix) }), " ")
}

func openFlakySQS(t *testing.T, queue, settings string, codes map[string]string) (*sender, *flakySQS) {
	t.Helper()
	s := &flakySQS{codes: codes}
	p := sqsproxy.Start(t, sqstest.StartLocal(t), s.interceptors())
	return openSender(t, "queue: %s/1/%s\n%s", p.URL, queue, settings), s
}

func TestSendKeepsTheContract(t *testing.T) {
	s := sqstest.Start(t)
	_, url := s.Queue(t, true, nil)
	devicetest.CheckProcessor(t, SendKind(), "queue: "+url)
	devicetest.CheckProcessor(t, SendKind(), "queue: '{{ .queue }}'\npass_errors: true\nendpoint: "+s.URL)
}

func TestBatchesArePackedByCountAndBytes(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	half := strings.Repeat("x", maxMessageBytes/2-len("aNumber1"))
	for _, c := range []struct {
		bodies []string
		want   []int
	}{
		{slices.Repeat([]string{"x"}, 23), []int{10, 10, 3}},
		{[]string{half, half, half, half + "x"}, []int{2, 1, 1}},
	} {
		_, url := s.Queue(t, false, nil)
		p, messages := sqsproxy.Start(t, s, nil), keyless(c.bodies...)
		processAll(t, openSender(t, "queue: %s\nendpoint: %s\nattributes: {a: '1'}", url, p.URL), messages, strings.Repeat("pass ", len(messages)))
		ids := map[string]bool{}
		for _, m := range messages {
			ids[m.Meta["sqs_send_message_id"].Data] = true
		}
		if got := requestSizes(p); !slices.Equal(got, c.want) || len(ids) != len(messages) || s.Depth(t, url) != len(messages) {
			t.Errorf("requests of %v gave %d ids, want %v", got, len(ids), c.want)
		}
	}
}

func TestEachEntryHasItsOwnOutcome(t *testing.T) {
	t.Parallel()
	device, _ := openFlakySQS(t, "q", "", map[string]string{"bad": "InvalidMessageContents", "unlucky": "InternalError", "forgotten": "", "locked": "KmsDisabled"})
	messages := keyless("first", "bad", "unlucky", "forgotten", "locked", "last")
	results := processAll(t, device, messages, "pass fail fail fail cancel pass")
	wantKinds(t, "pass refusal doubtful-transient unanswered outage pass", results...)
	wantText(t, fmt.Sprint(results), "InvalidMessageContents", "service failed", "left out a message", "enable the key")
	for _, m := range []*devices.Message{messages[0], messages[5]} {
		if got := m.Meta["sqs_send_message_id"].Data; got != "id-"+string(m.Body()) {
			t.Errorf("%s has the id %q", m.Body(), got)
		}
	}
	wantText(t, fmt.Sprint(messages[1].TakeNotes().Exchange), "SendMessageBatch q", "InvalidMessageContents")
}

func TestGroupOrderSurvivesAPartialFailure(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		queue, settings string
		make            func(...string) []*devices.Message
	}{
		"groups that are keys":     {"q.fifo", "", keyed},
		"groups that are not":      {"q.fifo", "group_id: '{{ .[:1] }}'", keyless},
		"keys in a standard queue": {"q", "", keyed},
	} {
		t.Run(name, func(t *testing.T) {
			device, server := openFlakySQS(t, c.queue, c.settings, map[string]string{"a2": "InternalError"})
			processAll(t, device, c.make("a1", "a2", "b1", "a3", "b2", "b3"), "pass fail pass cancel pass pass")
			processAll(t, device, c.make("a2", "a3"), "pass pass")
			if a, b := server.order("a"), server.order("b"); a != "a1 a2 a3" || b != "b1 b2 b3" {
				t.Errorf("SQS took %s and %s", a, b)
			}
		})
	}
}

func TestAPermanentFailureStopsItsKeyButNotItsGroup(t *testing.T) {
	t.Parallel()
	device, server := openFlakySQS(t, "q.fifo", "group_id: all", map[string]string{"a1": "InvalidMessageContents"})
	// c1 must not pass a2, which is left for the engine to offer again.
	processAll(t, device, keyed("a1", "b1", "a2", "c1"), "fail pass cancel cancel")
	if got := server.order(""); got != "b1" {
		t.Errorf("SQS took %s", got)
	}
}

func TestFIFOBatchesContainManyGroups(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	_, url := s.Queue(t, true, nil)
	p := sqsproxy.Start(t, s, nil)
	device := openSender(t, "queue: %s\nendpoint: %s", url, p.URL)
	for range 2 {
		processAll(t, device, keyed("a1", "a2", "b1", "c1", "b2"), "pass pass pass pass pass")
	}
	if got, depth := requestSizes(p), s.Depth(t, url); !slices.Equal(got, []int{3, 2, 3, 2}) || depth != 5 {
		t.Errorf("requests of %v left %d messages", got, depth)
	}
}

func TestAnEntryThatFailsARequestIsRetriedAlone(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	_, url := s.Queue(t, false, map[string]string{"MaximumMessageSize": "1024"})
	p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"SendMessageBatch": sqsproxy.Refusing(http.StatusBadRequest, "InvalidParameterValue")})
	processAll(t, openSender(t, "queue: %s\nendpoint: %s", url, p.URL), keyless("a", strings.Repeat("x", 1025), "b"), "pass fail pass")
	if depth := s.Depth(t, url); depth != 2 {
		t.Errorf("%d messages arrived", depth)
	}
}

func TestAnOutageCostsABatchOneCall(t *testing.T) {
	t.Parallel()
	p := sqsproxy.Start(t, sqstest.StartLocal(t), sqsproxy.Interceptors{"SendMessageBatch": sqsproxy.Refusing(http.StatusServiceUnavailable, "ServiceUnavailable")})
	processAll(t, openSender(t, "queue: %s/1/q", p.URL), keyless(slices.Repeat([]string{"x"}, 30)...), strings.Repeat("cancel ", 30))
	if n := len(p.Calls("")); n != 1 {
		t.Errorf("%d calls", n)
	}
}

func TestZeroDelayOverridesTheQueues(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	_, url := s.Queue(t, false, map[string]string{"DelaySeconds": "900"})
	process(t, openSender(t, "queue: %s", url), text("later"), devices.Passed)
	device := openSender(t, "queue: %s\ndelay: 0s", url)
	process(t, device, text("<Zoë>"), devices.Passed)
	processAll(t, device, keyless("b", "c"), "pass pass")
	out, err := s.Client.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: &url, MaxNumberOfMessages: maxBatch})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, m := range out.Messages {
		got = append(got, *m.Body)
	}
	slices.Sort(got)
	if !slices.Equal(got, []string{"<Zoë>", "b", "c"}) {
		t.Errorf("visible: %q", got)
	}
}

func TestAttributesKeepTypesAndLabels(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	_, url := s.Queue(t, false, nil)
	device := openSender(t, `
queue: %s
attributes: {thumb: .thumb, price: .price, code: .code}
attribute_types: {thumb: Binary.png, price: Number.EUR, code: String}
forward_meta: [signature, count, absent]`, url)
	m := text(`{"thumb": "AP8=", "price": "12.5", "code": 7}`)
	want := devices.Metadata{"signature": {Type: devices.TypeBinary, Label: "raw", Data: "\x00\xfe"}, "count": devices.Number("3")}
	m.Meta = maps.Clone(want)
	m.Meta["private"] = devices.Text("stays here")
	process(t, device, m, devices.Passed)
	want["thumb"] = devices.Value{Type: devices.TypeBinary, Label: "png", Data: "\x00\xff"}
	want["price"] = devices.Value{Type: devices.TypeNumber, Label: "EUR", Data: "12.5"}
	want["code"] = devices.Text("7")
	got := devices.Metadata{}
	for name, a := range peek(t, s, url)[0].MessageAttributes {
		got[name] = toValue(a)
	}
	if !maps.Equal(got, want) {
		t.Errorf("sent %q", got)
	}
	wantText(t, process(t, device, text(`{"thumb": "not base64"}`), devices.Failed), "attribute thumb", "@base64")
	wantText(t, process(t, device, text(`{"price": "dear"}`), devices.Failed), "attribute price is not a number")
}

func TestADelayOnAFIFOSendIsRefused(t *testing.T) {
	t.Parallel()
	for _, queue := range []string{"q.fifo", "http://127.0.0.1/1/q.fifo", "{{ .tenant }}.fifo"} {
		devicetest.Refuse(t, SendKind(), fmt.Sprintf("queue: %q\ndelay: 1s", queue), "FIFO queue takes no delay")
	}
	// Here only the message shows the queue's type.
	device, _ := openFlakySQS(t, "{{ . }}", "delay: 1s", nil)
	wantText(t, processAll(t, device, keyless("q.fifo", "q"), "fail pass")[0].Reason, "takes no delay")
}

func TestTheUsersTenAttributesAreNeverDisplaced(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	_, url := s.Queue(t, false, nil)
	settings := "queue: " + url + "\nattributes:\n"
	for i := range maxAttributes {
		settings += fmt.Sprintf("  a%d: '%d'\n", i, i)
	}
	m := text("x")
	m.TraceID, m.Meta = strings.Repeat("a", 32), devices.Metadata{"traceparent": devices.Text("00"), "sqs_message_id": devices.Text("1")}
	process(t, openSender(t, "%s", settings), m, devices.Passed)
	got := peek(t, s, url)[0].MessageAttributes
	for i := range maxAttributes {
		if value := toValue(got["a"+strconv.Itoa(i)]); value.Data != strconv.Itoa(i) || len(got) != maxAttributes {
			t.Errorf("attribute %d of %d is %v", i, len(got), value)
		}
	}
	devicetest.Refuse(t, SendKind(), settings+"forward_meta: [traceparent]", "there are 11")
	devicetest.Refuse(t, SendKind(), settings+"s3_bucket: big", "send one fewer")
}

func TestInvalidUTF8IsNeverEnqueued(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	_, url := s.Queue(t, false, nil)
	device, messages := openSender(t, "queue: %s\nforward_meta: [note]", url), keyless("a", "caf\xe9", "b", "c")
	messages[2].Meta = devices.Metadata{"note": devices.Text("caf\xe9")}
	results := processAll(t, device, messages, "pass fail fail pass")
	for _, r := range results[1:3] {
		wantText(t, r.Reason, "not valid UTF-8 at byte 3", "base64")
	}
	if depth := s.Depth(t, url); depth != 2 || !results[1].Permanent {
		t.Errorf("%d messages arrived, after %+v", depth, results)
	}
}
