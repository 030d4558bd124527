package sqs

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/sqs/internal/sqsproxy"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

func TestMessagesChooseTheirQueues(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	standard, standardURL := s.Queue(t, false, nil)
	fifo, fifoURL := s.Queue(t, true, nil)
	p := sqsproxy.Start(t, s, nil)
	for queue, lookUps := range map[string]int{"{{ . }}": 3, strings.TrimSuffix(fifoURL, fifo) + "{{ . }}": 0} {
		before := len(p.Calls("GetQueueUrl"))
		device := openSender(t, "queue: %q\nendpoint: %s\ndedup_id: '{{ now }}'", queue, p.URL)
		if err := device.Probe(t.Context()); err != nil {
			t.Fatal(err)
		}
		results := processAll(t, device, keyless(standard, "no such name", fifo, standard+"-not", standard), "pass fail pass fail pass")
		// A missing queue may be created later, but an invalid name stays invalid.
		if !results[1].Permanent || !results[3].Doubtful {
			t.Errorf("got %+v", results)
		}
		wantText(t, results[1].Reason, `"no such name"`)
		wantText(t, results[3].Reason, standard+"-not", "does not exist")
		process(t, device, text(standard), devices.Passed)
		if n := len(p.Calls("GetQueueUrl")) - before; n != lookUps {
			t.Errorf("%s took %d lookups, want %d", queue, n, lookUps)
		}
	}
	if a, b := s.Depth(t, standardURL), s.Depth(t, fifoURL); a != 6 || b != 2 {
		t.Errorf("the queues have %d and %d messages", a, b)
	}
}

func TestAMessageCannotChooseAHost(t *testing.T) {
	t.Parallel()
	s := sqstest.StartLocal(t)
	name, url := s.Queue(t, false, nil)
	other := sqsproxy.Start(t, s, nil)
	whole, inPath := openSender(t, "queue: '{{ . }}'\nendpoint: %s", s.URL), openSender(t, "queue: '%s/{{ . }}'", s.URL)
	process(t, whole, text(url), devices.Passed)
	wantText(t, process(t, whole, text(other.URL+"/000000000000/"+name), devices.Failed), "cannot choose a host")
	for _, value := range []string{"../" + name, "@" + strings.TrimPrefix(other.URL, "http://") + "/1/" + name, name + "?a=b", ".."} {
		wantText(t, process(t, inPath, text(value), devices.Failed), "queue")
	}
	if n := len(other.Calls("")); n != 0 {
		t.Errorf("the other host had %d calls", n)
	}
	for queue, want := range map[string]bool{
		"https://sqs.eu-west-1.amazonaws.com/1/q": true, "https://sqs.eu-west-2.amazonaws.com/1/q": false, "https://sqs.eu-west-1.example.com/1/q": false,
	} {
		if got := (Target{Queue: queue, Access: Access{Region: "eu-west-1"}}).onNamedHost(); got != want {
			t.Errorf("%s is taken: %v", queue, got)
		}
	}
}

func TestThePoolIsBounded(t *testing.T) {
	t.Parallel()
	device := openSender(t, "queue: q{{ . }}")
	for i := range maxClients + 10 {
		c, err := device.clientFor(t.Context(), text(strconv.Itoa(i)))
		if err != nil || c.connection != device.connection || len(device.clients) > maxClients {
			t.Fatalf("queue %d: %d clients, and the error %v", i, len(device.clients), err)
		}
	}
}

func TestOutcomeOfEachFault(t *testing.T) {
	t.Parallel()
	s := sqstest.StartLocal(t)
	const pass, fail, cancel = devices.Passed, devices.Failed, devices.Cancelled
	for _, c := range []struct {
		code, says            string
		fixed, chosen, passed devices.Outcome
	}{
		{"InvalidMessageContents", "was refused", fail, fail, pass},
		{"QueueDoesNotExist", "does not exist", cancel, fail, pass},
		{"InvalidAddress", "check the account id", cancel, fail, pass},
		{"AccessDenied", "allow sqs:SendMessage", cancel, fail, pass},
		{"KmsAccessDenied", "kms:GenerateDataKey", cancel, fail, pass},
		{"KMS.DisabledException", "enable the key", cancel, fail, pass},
		{"KmsNotFound", "the key does not exist", cancel, fail, pass},
		{"KmsInvalidKeyUsage", "symmetric", cancel, fail, pass},
		{"KmsInvalidState", "waiting for deletion", cancel, fail, pass},
		{"KmsThrottled", "limit is reached", cancel, cancel, cancel},
		{"ExpiredToken", "renew", cancel, cancel, cancel},
		{"Unheard", "Unheard", fail, fail, fail},
	} {
		p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"SendMessage": sqsproxy.Refusing(http.StatusBadRequest, c.code)})
		for settings, want := range map[string]devices.Outcome{"q": c.fixed, "{{ . }}": c.chosen, "q\npass_errors: true": c.passed} {
			m := text("q")
			r := openSender(t, "queue: %s/1/%s", p.URL, settings).Process(t.Context(), m)
			if r.Outcome != want {
				t.Errorf("%s with %q: got %+v, want %s", c.code, settings, r, want)
			}
			if want != pass {
				wantText(t, r.Reason, c.says)
				continue
			}
			var report map[string]string
			if err := json.Unmarshal(m.Body(), &report); err != nil || m.Meta[errorFlag].Data != c.code {
				t.Errorf("passed on %s with %v", m.Body(), m.Meta)
			}
			wantText(t, fmt.Sprint(report), "code:"+c.code, "action:sqs:SendMessage", "queue:q]", c.says)
		}
	}
}

func TestAPassedErrorDoesNotBlockItsKey(t *testing.T) {
	t.Parallel()
	device, server := openFlakySQS(t, "q.fifo", "pass_errors: true", nil)
	messages := keyed("a\x00", "a2")
	processAll(t, device, messages, "pass pass")
	wantText(t, string(messages[0].Body()), `"code":"InvalidParameterValue"`, "U+0000")
	if got := server.order(""); got != "a2" {
		t.Errorf("SQS took %q", got)
	}
}
