package sqs

import (
	"encoding/json"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice-engine/sluice/devices/sqs/internal/sqsproxy"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

func TestMissingQueueIsUnhealthyUntilItExists(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t, sqstest.DelaysRecreation)
	name, url := s.Queue(t, false, nil)
	if _, err := s.Client.DeleteQueue(t.Context(), &sqs.DeleteQueueInput{QueueUrl: &url}); err != nil {
		t.Fatal(err)
	}
	c := newChannel(t, name, s.URL).start()
	wantText(t, c.awaitHealth("does not exist"), name, s.URL, "create it")
	if _, err := s.Client.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: &name}); err != nil {
		t.Fatal(err)
	}
	s.Send(t, url, "", "x")
	c.awaitHealth("healthy")
	c.awaitEmits(1)
}

func TestQueueURLNeedsNoOtherPermission(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	_, url := s.Queue(t, false, map[string]string{"VisibilityTimeout": "600"})
	s.Send(t, url, "", "x")
	deny := sqsproxy.Refusing(http.StatusForbidden, "AccessDenied")
	p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"GetQueueUrl": deny, "GetQueueAttributes": deny})
	c := newChannel(t, url, p.URL).start()
	awaitEmpty(t, s, url)
	if got := p.Calls("ReceiveMessage")[0].Input.VisibilityTimeout; got != 30 {
		t.Errorf("asked for a visibility of %d s, want 30, so that renewal knows it", got)
	}
	c.wantAlwaysHealthy()
	if err := openSender(t, "queue: %s\nendpoint: %s", url, p.URL).Probe(t.Context()); err != nil {
		t.Errorf("the probe said %v", err)
	}
}

func TestLostReceiveIsGivenUpAndReplayed(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs of a second or more")
	}
	t.Parallel()
	s := sqstest.Start(t, sqstest.IgnoresAttemptID)
	name, url := s.Queue(t, true, map[string]string{"VisibilityTimeout": "600"})
	s.Send(t, url, "g", "1", "2")
	p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"ReceiveMessage": func(x *sqsproxy.Request) bool {
		if x.Number == 1 {
			x.Forward()
			x.Hang()
		}
		return x.Number == 1
	}})
	c := newChannel(t, name, p.URL)
	c.client.callTimeout = time.Second
	c.start()
	awaitEmpty(t, s, url)
	if !slices.Equal(c.bodies(), []string{"1", "2"}) {
		t.Errorf("stored %v", c.bodies())
	}
}

func TestOnlyALastingOutageIsUnhealthy(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	name, url := s.Queue(t, false, nil)
	s.Send(t, url, "", "1")
	var down atomic.Bool
	p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"ReceiveMessage": func(x *sqsproxy.Request) bool {
		return (x.Number == 1 || down.Load()) && sqsproxy.Refusing(http.StatusServiceUnavailable, "ServiceUnavailable")(x)
	}})
	c := newChannel(t, name, p.URL).start()
	awaitEmpty(t, s, url)
	c.wantAlwaysHealthy()
	down.Store(true)
	s.Send(t, url, "", "ends the poll under way")
	wantText(t, c.awaitHealth("ServiceUnavailable"), name)
}

func TestEveryDeleteEntryIsAccountedFor(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	name, url := s.Queue(t, false, map[string]string{"VisibilityTimeout": "600"})
	s.Send(t, url, "", "deleted", "failed", "left out", "stale")
	type object = map[string]any
	p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"DeleteMessageBatch": func(x *sqsproxy.Request) bool {
		switch e := x.Input.Entries; x.Number {
		case 1:
			x.Body, _ = json.Marshal(object{"QueueUrl": url, "Entries": e[:1]})
			x.Forward()
			x.Answer(http.StatusOK, object{
				"Successful": []object{{"Id": e[0].ID}},
				"Failed": []object{
					{"Id": e[1].ID, "Code": "InternalError", "SenderFault": false},
					{"Id": e[3].ID, "Code": "ReceiptHandleIsInvalid", "SenderFault": true},
				},
			})
		case 2:
			x.Refuse(http.StatusBadRequest, "RequestThrottled")
		}
		return x.Number <= 2
	}})
	c := newChannel(t, name, p.URL).start()
	eventually(t, "only the stale message is left", func() bool { return s.Depth(t, url) == 1 })
	calls := p.Calls("DeleteMessageBatch")
	if len(calls) != 3 || !slices.Equal(calls[2].Input.Entries, calls[0].Input.Entries[1:3]) {
		t.Errorf("the deletes were %+v", calls)
	}
	c.wantAlwaysHealthy()
}

func TestFailingDeletesAreBoundedAndStayVisibleInHealth(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for a backoff of a second")
	}
	t.Parallel()
	s := sqstest.Start(t)
	name, url := s.Queue(t, false, map[string]string{"VisibilityTimeout": "600"})
	s.Send(t, url, "", "stuck")
	p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"DeleteMessageBatch": func(x *sqsproxy.Request) bool {
		return x.Number <= batchTries && sqsproxy.Refusing(http.StatusInternalServerError, "InternalError")(x)
	}})
	c := newChannel(t, name, p.URL).start()
	c.awaitHealth("InternalError")
	polls := len(p.Calls("ReceiveMessage"))
	eventually(t, "a good poll has passed", func() bool { return len(p.Calls("ReceiveMessage")) > polls })
	wantText(t, c.lastHealth(), "InternalError")
	s.Send(t, url, "", "deleted")
	c.awaitHealth("healthy")
	if depth := s.Depth(t, url); depth != 1 {
		t.Errorf("the queue has %d messages, want the stuck one", depth)
	}
}

func TestMessageTwiceInAReceiveIsStoredOnceAndDeleted(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t, sqstest.AcceptsStaleHandles)
	name, url := s.Queue(t, false, map[string]string{"VisibilityTimeout": "600"})
	s.Send(t, url, "", "twice")
	p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"ReceiveMessage": func(x *sqsproxy.Request) bool {
		if x.Number > 1 {
			return false
		}
		var copies []map[string]any
		for i := range 2 {
			var reply struct{ Messages []map[string]any }
			_ = json.Unmarshal(x.Forward().Body.Bytes(), &reply)
			copies = append(copies, reply.Messages...)
			if i == 0 {
				handle := copies[0]["ReceiptHandle"].(string)
				if _, err := s.Client.ChangeMessageVisibility(t.Context(), &sqs.ChangeMessageVisibilityInput{QueueUrl: &url, ReceiptHandle: &handle}); err != nil {
					t.Error(err)
				}
			}
		}
		x.Answer(http.StatusOK, map[string]any{"Messages": copies})
		return true
	}})
	c := newChannel(t, name, p.URL).start()
	awaitEmpty(t, s, url)
	if emits := c.emits(); len(emits) != 1 || emits[0].Meta["sqs_receive_count"].Data != "2" {
		t.Errorf("%d emits, the first with %v", len(emits), emits[0].Meta)
	}
}
