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
	"github.com/sluice-engine/sluice/devices/sqs/internal/sqsproxy"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

func kindOf(r devices.Result) string {
	if r.Postponed {
		return "postponed"
	}
	return strings.ReplaceAll(devicetest.Sort(r), ", ", "-")
}

// wantKinds checks the kinds of the results. want lists them, separated by
// spaces.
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

// plainError answers as an HTTP proxy does, without an SQS error code.
func plainError(status int) func(*sqsproxy.Request) bool {
	return func(x *sqsproxy.Request) bool { http.Error(x.Writer, "<html>", status); return true }
}

func cutConnection(*sqsproxy.Request) bool { panic(http.ErrAbortHandler) }

// onBody intercepts the sends whose request contains the text.
func onBody(text string, intercept func(*sqsproxy.Request) bool) sqsproxy.Interceptors {
	some := func(x *sqsproxy.Request) bool { return strings.Contains(string(x.Body), text) && intercept(x) }
	return sqsproxy.Interceptors{"SendMessage": some, "SendMessageBatch": some}
}

func TestEachFaultOfASendHasItsKindAndSaysWhatToDo(t *testing.T) {
	t.Parallel()
	s := sqstest.StartLocal(t)
	name, url := s.Queue(t, false, nil)
	for _, c := range []struct {
		kind, says string
		intercept  func(*sqsproxy.Request) bool
	}{
		{"outage", "does not exist; create it", sqsproxy.Refusing(http.StatusBadRequest, "QueueDoesNotExist")},
		{"outage", "allow sqs:SendMessage", sqsproxy.Refusing(http.StatusBadRequest, "AccessDeniedException")},
		{"outage", "(ExpiredToken); renew", sqsproxy.Refusing(http.StatusForbidden, "ExpiredToken")},
		{"outage", "KMS key cannot be used", sqsproxy.Refusing(http.StatusBadRequest, "KmsDisabled")},
		{"outage", "limit is reached (KmsThrottled)", sqsproxy.Refusing(http.StatusBadRequest, "KmsThrottled")},
		{"outage", "limit is reached (OverLimit)", sqsproxy.Refusing(http.StatusForbidden, "OverLimit")},
		{"outage", "service failed (ServiceUnavailable)", sqsproxy.Refusing(http.StatusServiceUnavailable, "ServiceUnavailable")},
		{"outage", "HTTP 503, and not from AWS", plainError(http.StatusServiceUnavailable)},
		{"outage", "HTTP 407", plainError(http.StatusProxyAuthRequired)},
		{"refusal", "InvalidAttributeValue", sqsproxy.Refusing(http.StatusBadRequest, "InvalidAttributeValue")},
		{"refusal", "HTTP 413", plainError(http.StatusRequestEntityTooLarge)},
		{"refusal", "too large", func(x *sqsproxy.Request) bool { x.Writer.WriteHeader(http.StatusRequestEntityTooLarge); return true }},
		{"doubtful", "refused (Unheard: Says the proxy)", sqsproxy.Refusing(http.StatusBadRequest, "Unheard")},
		{"doubtful", "HTTP 403, and not from AWS", plainError(http.StatusForbidden)},
		{"doubtful-transient", "service failed (InternalFailure)", sqsproxy.Refusing(http.StatusInternalServerError, "InternalFailure")},
		{"doubtful-transient", "HTTP 502, and not from AWS", plainError(http.StatusBadGateway)},
		{"unanswered", "no answer in time", func(x *sqsproxy.Request) bool { x.Hang(); return true }},
		{"unanswered", "no message id", func(x *sqsproxy.Request) bool { x.Answer(http.StatusOK, struct{}{}); return true }},
		{"unanswered", "the call failed (EOF)", cutConnection},
	} {
		t.Run(c.says, func(t *testing.T) {
			p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"SendMessage": c.intercept})
			device := openSender(t, "queue: %s\nendpoint: %s", url, p.URL)
			if c.says == "no answer in time" {
				device.callTimeout = time.Second
			}
			result := device.Process(t.Context(), text("x"))
			wantKinds(t, c.kind, result)
			wantText(t, result.Reason, name, c.says)
			if n := len(p.Calls("")); n != 1 {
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
	for _, intercept := range []func(*sqsproxy.Request) bool{cutConnection, plainError(http.StatusBadGateway)} {
		p := sqsproxy.Start(t, sqstest.StartLocal(t), sqsproxy.Interceptors{"GetQueueUrl": intercept})
		wantKinds(t, "outage outage", openSender(t, "queue: q\nendpoint: %s", p.URL).ProcessBatch(t.Context(), keyless("a", "b"))...)
	}
}

func TestOneEntryThatFailsItsRequestAffectsOnlyItsKey(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	for kind, interceptors := range map[string][]func(*sqsproxy.Request) bool{
		"refusal":            {sqsproxy.Refusing(http.StatusBadRequest, "InvalidAttributeValue"), plainError(http.StatusRequestEntityTooLarge)},
		"doubtful":           {plainError(http.StatusForbidden)},
		"doubtful-transient": {sqsproxy.Refusing(http.StatusInternalServerError, "InternalFailure")},
	} {
		for _, intercept := range interceptors {
			_, url := s.Queue(t, false, nil)
			p := sqsproxy.Start(t, s, onBody("b-poison", intercept))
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
	p := sqsproxy.Start(t, sqstest.StartLocal(t), onBody("", sqsproxy.Refusing(http.StatusInternalServerError, "InternalFailure")))
	results := openSender(t, "queue: %s/1/q", p.URL).ProcessBatch(t.Context(), messages())
	wantKinds(t, strings.Repeat("doubtful-transient ", 32)+strings.Repeat("postponed ", 168), results...)
	if n := len(p.Calls("")); n != 36 {
		t.Errorf("%d calls, want 4 batches and 32 single sends", n)
	}

	p = sqsproxy.Start(t, sqstest.StartLocal(t), onBody("", cutConnection))
	results = openSender(t, "queue: %s/1/q", p.URL).ProcessBatch(t.Context(), messages())
	wantKinds(t, strings.Repeat("outage-unanswered ", 20)+strings.Repeat("postponed ", 180), results...)
}

func TestAMessageWithoutAnAnswerGoesAloneNextTime(t *testing.T) {
	t.Parallel()
	s := sqstest.StartLocal(t)
	_, url := s.Queue(t, false, nil)
	p := sqsproxy.Start(t, s, onBody("poison", cutConnection))
	device, messages := openSender(t, "queue: %s\nendpoint: %s", url, p.URL), keyed("a", "poison", "c")
	wantKinds(t, "outage-unanswered outage-unanswered outage-unanswered", device.ProcessBatch(t.Context(), messages)...)
	for _, m := range messages {
		m.Unanswered = true
	}
	wantKinds(t, "pass unanswered pass", device.ProcessBatch(t.Context(), messages)...)
}

func TestAGroupIsPostponedAfterADoubtfulFailure(t *testing.T) {
	t.Parallel()
	device, server := openFlakySQS(t, "q.fifo", "group_id: all", map[string]string{"a1": "InternalError"})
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
		p := sqsproxy.Start(t, s, sqsproxy.Interceptors{c.action: func(x *sqsproxy.Request) bool {
			x.Answer(http.StatusBadRequest, map[string]string{"__type": "com.amazonaws.sqs#" + c.code, "message": c.words + "."})
			return true
		}})
		wantText(t, process(t, openSender(t, "queue: q\nendpoint: %s", p.URL), text("x"), devices.Cancelled), c.words, c.advice)
		wantText(t, newChannel(t, "q", p.URL).start().awaitHealth(c.words), c.advice)
	}
}
