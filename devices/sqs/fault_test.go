package sqs

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/internal/sqstest"
)

func kindOf(r devices.Result) string {
	if r.Postponed {
		return "postponed"
	}
	return strings.ReplaceAll(devicetest.Sort(r), ", ", "-")
}

// wantKinds wants the kinds of the results, given with spaces between.
func wantKinds(t *testing.T, want string, results ...devices.Result) {
	t.Helper()
	var got []string
	for _, r := range results {
		got = append(got, kindOf(r))
	}
	if !slices.Equal(got, strings.Fields(want)) {
		t.Errorf("got %s, want %s: %.2000s", got, want, fmt.Sprintf("%+v", results))
	}
}

// plain answers as a proxy does, without an error code.
func plain(status int) func(*exchange) bool {
	return func(x *exchange) bool { http.Error(x.w, "<html>", status); return true }
}

func cutConnection(*exchange) bool { panic(http.ErrAbortHandler) }

// onBody spoils the calls whose request has the text.
func onBody(text string, spoil func(*exchange) bool) spoilers {
	some := func(x *exchange) bool { return strings.Contains(string(x.body), text) && spoil(x) }
	return spoilers{"SendMessage": some, "SendMessageBatch": some}
}

func TestEachFaultOfASendHasItsKindAndSaysWhatToDo(t *testing.T) {
	t.Parallel()
	s := sqstest.StartLocal(t)
	name, url := s.Queue(t, false, nil)
	for _, c := range []struct {
		kind, says string
		spoil      func(*exchange) bool
	}{
		{"outage", "does not exist; create it", refusing(http.StatusBadRequest, "QueueDoesNotExist")},
		{"outage", "allow sqs:SendMessage", refusing(http.StatusBadRequest, "AccessDeniedException")},
		{"outage", "(ExpiredToken); renew", refusing(http.StatusForbidden, "ExpiredToken")},
		{"outage", "KMS key cannot be used", refusing(http.StatusBadRequest, "KmsDisabled")},
		{"outage", "limit is reached (KmsThrottled)", refusing(http.StatusBadRequest, "KmsThrottled")},
		{"outage", "limit is reached (OverLimit)", refusing(http.StatusForbidden, "OverLimit")},
		{"outage", "service failed (ServiceUnavailable)", refusing(http.StatusServiceUnavailable, "ServiceUnavailable")},
		{"outage", "HTTP 503, and not from AWS", plain(http.StatusServiceUnavailable)},
		{"outage", "HTTP 407", plain(http.StatusProxyAuthRequired)},
		{"refusal", "InvalidAttributeValue", refusing(http.StatusBadRequest, "InvalidAttributeValue")},
		{"refusal", "HTTP 413", plain(http.StatusRequestEntityTooLarge)},
		{"refusal", "too large", func(x *exchange) bool { x.w.WriteHeader(http.StatusRequestEntityTooLarge); return true }},
		{"doubtful", "refused (Unheard: Says the proxy)", refusing(http.StatusBadRequest, "Unheard")},
		{"doubtful", "HTTP 403, and not from AWS", plain(http.StatusForbidden)},
		{"doubtful-transient", "service failed (InternalFailure)", refusing(http.StatusInternalServerError, "InternalFailure")},
		{"doubtful-transient", "HTTP 502, and not from AWS", plain(http.StatusBadGateway)},
		{"unanswered", "no answer in time", func(x *exchange) bool { x.hang(); return true }},
		{"unanswered", "no message id", func(x *exchange) bool { x.answer(http.StatusOK, struct{}{}); return true }},
		{"unanswered", "the call failed (EOF)", cutConnection},
	} {
		t.Run(c.says, func(t *testing.T) {
			p := startProxy(t, s, spoilers{"SendMessage": c.spoil})
			device := openSender(t, "queue: %s\nendpoint: %s", url, p.URL)
			if c.says == "no answer in time" {
				device.patience = time.Second
			}
			result := device.Process(t.Context(), text("x"))
			wantKinds(t, c.kind, result)
			wantText(t, result.Reason, name, c.says)
			if n := len(p.calls("")); n != 1 {
				t.Errorf("%d calls, want 1: the engine does the retrying", n)
			}
		})
	}
}

func TestAFaultBeforeTheSendIsAnOutage(t *testing.T) {
	t.Parallel()
	// The handshake fails, since the certificate is not trusted.
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.StartTLS()
	defer untrusted.Close()
	wantKinds(t, "outage", openSender(t, "queue: %s/1/q", untrusted.URL).Process(t.Context(), text("x")))
	for _, spoil := range []func(*exchange) bool{cutConnection, plain(http.StatusBadGateway)} {
		p := startProxy(t, sqstest.StartLocal(t), spoilers{"GetQueueUrl": spoil})
		wantKinds(t, "outage outage", openSender(t, "queue: q\nendpoint: %s", p.URL).ProcessBatch(t.Context(), keyless("a", "b"))...)
	}
}

func TestOneEntryThatSpoilsItsRequestsHarmsOnlyItsKey(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	for kind, spoils := range map[string][]func(*exchange) bool{
		"refusal":            {refusing(http.StatusBadRequest, "InvalidAttributeValue"), plain(http.StatusRequestEntityTooLarge)},
		"doubtful":           {plain(http.StatusForbidden)},
		"doubtful-transient": {refusing(http.StatusInternalServerError, "InternalFailure")},
	} {
		for _, spoil := range spoils {
			_, url := s.Queue(t, false, nil)
			p := startProxy(t, s, onBody("b-poison", spoil))
			results := openSender(t, "queue: %s\nendpoint: %s", url, p.URL).ProcessBatch(t.Context(), keyed("a1", "b-poison", "c1", "b2", "c2"))
			wantKinds(t, "pass "+kind+" pass outage pass", results...)
			if depth := s.Depth(t, url); depth != 3 {
				t.Errorf("%s: %d messages arrived", kind, depth)
			}
		}
	}
}

func TestABatchThatFailsThroughoutStopsEarly(t *testing.T) {
	t.Parallel()
	messages := func() []*devices.Message { return keyless(slices.Repeat([]string{"x"}, 200)...) }
	p := startProxy(t, sqstest.StartLocal(t), onBody("", refusing(http.StatusInternalServerError, "InternalFailure")))
	results := openSender(t, "queue: %s/1/q", p.URL).ProcessBatch(t.Context(), messages())
	wantKinds(t, strings.Repeat("doubtful-transient ", 32)+strings.Repeat("postponed ", 168), results...)
	if n := len(p.calls("")); n != 36 {
		t.Errorf("%d calls, want 4 batches and 32 single sends", n)
	}

	p = startProxy(t, sqstest.StartLocal(t), onBody("", cutConnection))
	results = openSender(t, "queue: %s/1/q", p.URL).ProcessBatch(t.Context(), messages())
	wantKinds(t, strings.Repeat("outage-unanswered ", 20)+strings.Repeat("postponed ", 180), results...)
}

func TestAMessageWithoutAnAnswerGoesAloneNextTime(t *testing.T) {
	t.Parallel()
	s := sqstest.StartLocal(t)
	_, url := s.Queue(t, false, nil)
	p := startProxy(t, s, onBody("poison", cutConnection))
	device, messages := openSender(t, "queue: %s\nendpoint: %s", url, p.URL), keyed("a", "poison", "c")
	wantKinds(t, "outage-unanswered outage-unanswered outage-unanswered", device.ProcessBatch(t.Context(), messages)...)
	for _, m := range messages {
		m.Unanswered = true
	}
	wantKinds(t, "pass unanswered pass", device.ProcessBatch(t.Context(), messages)...)
}

func TestAGroupWaitsBehindADoubtfulFailureWithoutBlame(t *testing.T) {
	t.Parallel()
	device, server := openSieve(t, "q.fifo", "group_id: all", map[string]string{"a1": "InternalError"})
	wantKinds(t, "doubtful postponed outage postponed", device.ProcessBatch(t.Context(), keyed("a1", "b1", "a2", "b2"))...)
	if got := server.order(""); got != "" {
		t.Errorf("SQS took %s", got)
	}
}

func TestTheExplanationOfAWSIsKept(t *testing.T) {
	t.Parallel()
	s := sqstest.StartLocal(t)
	for _, c := range []struct{ action, code, words, advice string }{
		{"GetQueueUrl", "QueueDoesNotExist", "The specified queue does not exist or you do not have access to it", "lack sqs:GetQueueUrl"},
		{"GetQueueUrl", "AccessDenied", "not authorized with an explicit deny in a service control policy", "allow sqs:GetQueueUrl"},
		{"GetQueueUrl", "KmsAccessDenied", "not authorized to perform: kms:GenerateDataKey on resource key/1234", "KMS key"},
	} {
		p := startProxy(t, s, spoilers{c.action: func(x *exchange) bool {
			x.answer(http.StatusBadRequest, map[string]string{"__type": "com.amazonaws.sqs#" + c.code, "message": c.words + "."})
			return true
		}})
		wantText(t, process(t, openSender(t, "queue: q\nendpoint: %s", p.URL), text("x"), devices.Cancelled), c.words, c.advice)
		wantText(t, newChannel(t, "q", p.URL).start().awaitHealth(c.words), c.advice)
	}
}
