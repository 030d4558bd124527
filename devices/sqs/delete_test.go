package sqs

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/sqs/internal/sqsproxy"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

// leaveInQueue sends and receives n messages without deleting them, and saves
// their receipts where d finds them.
func leaveInQueue(t *testing.T, s *sqstest.Server, url string, d *deleter, n int) []*devices.Message {
	t.Helper()
	s.Send(t, url, "", numbered("m", n)...)
	f := open(t, ReceiveKind(), nil, "queue: %s\ndelete: false\nlimit: %d", url, n).(*fetcher)
	f.intake.env.Receipts = d.receipts
	c := &channel{t: t}
	if result := f.Expand(t.Context(), devices.NewMessage(nil), c.emit); result.Outcome != devices.Passed || s.Depth(t, url) != n {
		t.Fatalf("the result is %+v, and %d messages are left", result, s.Depth(t, url))
	}
	return c.emits()
}

func openDeleter(t *testing.T, settings string, args ...any) *deleter {
	t.Helper()
	return devicetest.Open(t, DeleteKind(), fmt.Sprintf(settings, args...)).(*deleter)
}

func TestDeleteKeepsTheContract(t *testing.T) {
	devicetest.CheckProcessor(t, DeleteKind(), "queue: q")
}

func TestDeleteBatchesByQueueAndDeletesEachOnce(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	_, one := s.Queue(t, false, nil)
	_, two := s.Queue(t, false, nil)
	p := sqsproxy.Start(t, s, nil)
	d := openDeleter(t, "queue: '{{ $meta.sqs_queue }}'\nendpoint: %s", p.URL)
	messages := slices.Concat(leaveInQueue(t, s, one, d, 12), leaveInQueue(t, s, two, d, 3))
	part := *messages[0]
	messages = append(messages, &part)
	for range 2 {
		for i, result := range d.ProcessBatch(t.Context(), messages) {
			if result.Outcome != devices.Passed {
				t.Errorf("message %d: %+v", i, result)
			}
		}
	}
	var sizes []int
	for _, call := range p.Calls("DeleteMessageBatch") {
		sizes = append(sizes, len(call.Input.Entries))
	}
	slices.Sort(sizes)
	if !slices.Equal(sizes, []int{2, 3, 10}) || s.Depth(t, one)+s.Depth(t, two) != 0 {
		t.Errorf("the requests had %v entries, and left %d and %d", sizes, s.Depth(t, one), s.Depth(t, two))
	}
}

func TestDeleteOutcomes(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		code, settings string
		want           devices.Outcome
		flag           string
	}{
		{"ReceiptHandleIsInvalid", "pass_errors: true", devices.Passed, ""},
		{"AccessDenied", "", devices.Cancelled, ""},
		{"AccessDenied", "pass_errors: true", devices.Passed, "AccessDenied"},
	} {
		s := sqstest.Start(t)
		_, url := s.Queue(t, false, nil)
		p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"DeleteMessageBatch": sqsproxy.Refusing(http.StatusBadRequest, c.code)})
		d := openDeleter(t, "queue: %s\nendpoint: %s\n%s", url, p.URL, c.settings)
		m := leaveInQueue(t, s, url, d, 1)[0]
		result := d.Process(t.Context(), m)
		receipts, _ := d.receipts.Find(t.Context(), origin(d.fixed), []string{m.SourceID})
		if result.Outcome != c.want || m.Meta["sqs_error"].Data != c.flag || receipts[0].Done != (c.want == devices.Passed) {
			t.Errorf("%+v: got %+v, the metadata %v and %+v", c, result, m.Meta, receipts)
		}
	}
}

func TestDeleteWithoutAReceipt(t *testing.T) {
	d, m := openDeleter(t, "queue: orders"), devices.NewMessage(nil)
	wantText(t, d.Process(t.Context(), m).Reason, "no metadata sqs_message_id")
	m.Meta = devices.Metadata{"sqs_message_id": devices.Text("1"), "sqs_queue": devices.Text("other")}
	wantText(t, d.Process(t.Context(), m).Reason, "not left in the SQS queue orders", "other")
	m.SetMeta("sqs_queue", devices.Text("orders"))
	if result := d.Process(t.Context(), m); result.Outcome != devices.Passed {
		t.Errorf("a message whose receipt was swept gave %+v", result)
	}
}

func TestDeviceCombinationsThatCannotWorkAreRefused(t *testing.T) {
	const (
		store   = "{name: store, type: queue}, "
		later   = "{name: later, type: queue}, "
		managed = "{name: in, type: sqs-listen, queue: a, commit: process-managed}, " + store
		remove  = "{name: done, type: sqs-delete, queue: a}"
	)
	for list, want := range map[string]string{
		"{name: in, type: sqs-listen, queue: a}, " + store + later + remove:                          "set commit: process-managed",
		managed + "{name: get, type: sqs-receive, queue: a}, " + later + remove:                      "set delete: false",
		managed + "{name: done, type: sqs-delete, queue: b}":                                         "come from a",
		store + "{name: get, type: sqs-receive, queue: a, visibility: 1m, timeout: 1m}, " + later:    "above the device's timeout of 1m",
		store + "{name: get, type: sqs-receive, queue: a, timeout: 12h}, " + later:                   "below 12h",
		store + "{name: get, type: sqs-receive, queue: '{{ . }}', delete: false}, " + later + remove: "",
		managed + "{name: done, type: sqs-delete, queue: 'http://127.0.0.1:1/0/a'}":                  "",
		store + remove: "",
	} {
		loader := config.Loader{Kinds: []devices.Kind{ListenKind(), ReceiveKind(), DeleteKind()}}
		_, findings := loader.Parse("c.yaml", []byte("name: c\ndevices: ["+list+"]"))
		wantText(t, fmt.Sprint(findings), want)
		if want == "" && len(findings) > 0 {
			t.Errorf("%s: %v", list, findings)
		}
	}
}
