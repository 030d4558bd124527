package admin

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/sqs"
	"github.com/sluice-engine/sluice/devices/sqs/internal/sqsproxy"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

func browserAt(t *testing.T, endpoint, queue string) *Browser {
	t.Helper()
	b, err := NewBrowser(sqs.Target{Queue: queue, Access: sqs.Access{Endpoint: endpoint}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	return b
}

func wantBrowseError(t *testing.T, err, kind error, parts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("got %v, want %v", err, kind)
	}
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(err), part) {
			t.Errorf("%q does not contain %q", err, part)
		}
	}
}

// A deadLetterPair is a queue and its dead-letter queue, by name and URL.
type deadLetterPair struct{ source, sourceURL, dead, deadURL string }

// newDeadLetterPair returns a pair whose dead-letter queue holds the bodies.
func newDeadLetterPair(t *testing.T, s *sqstest.Server, bodies ...string) (p deadLetterPair) {
	t.Helper()
	p.dead, p.deadURL = s.Queue(t, false, nil)
	dead, err := browserAt(t, s.URL, "").Show(t.Context(), p.dead)
	if err != nil {
		t.Fatal(err)
	}
	p.source, p.sourceURL = s.Queue(t, false, map[string]string{
		"VisibilityTimeout": "1", "RedrivePolicy": fmt.Sprintf(`{"deadLetterTargetArn": %q, "maxReceiveCount": "1"}`, dead.ARN),
	})
	s.Send(t, p.sourceURL, "", bodies...)
	eventually(t, "the messages are dead letters", func() bool {
		if _, err := s.Client.ReceiveMessage(t.Context(), &awssqs.ReceiveMessageInput{QueueUrl: &p.sourceURL, MaxNumberOfMessages: 10}); err != nil {
			t.Fatal(err)
		}
		return s.Depth(t, p.deadURL) == len(bodies)
	})
	return p
}

func TestBrowserShowsDepthEncryptionAndRedrivePolicy(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	b := browserAt(t, s.URL, "")
	show := func(name string) QueueInfo {
		t.Helper()
		q, err := b.Show(t.Context(), name)
		if err != nil {
			t.Fatal(err)
		}
		return q
	}
	name, url := s.Queue(t, false, map[string]string{"VisibilityTimeout": "600", "KmsMasterKeyId": "alias/aws/sqs"})
	s.Send(t, url, "", "1", "2", "3")
	if _, err := s.Client.ReceiveMessage(t.Context(), &awssqs.ReceiveMessageInput{QueueUrl: &url, WaitTimeSeconds: 5}); err != nil {
		t.Fatal(err)
	}
	if _, err := b.Send(t.Context(), name, sqs.Draft{Body: "later", Delay: time.Minute}); err != nil {
		t.Fatal(err)
	}
	q := show(name)
	if q.Depth != (Depth{Visible: 2, InFlight: 1, Delayed: 1}) || q.Type != "standard" || q.Encryption != "kms" || q.KMSKey != "alias/aws/sqs" ||
		q.VisibilitySeconds != 600 || q.RedrivePolicy != nil || time.Since(q.CreatedAt).Abs() > time.Hour {
		t.Errorf("shown as %+v", q.Details)
	}
	name, _ = s.Queue(t, true, map[string]string{"SqsManagedSseEnabled": "true", "ContentBasedDeduplication": "true"})
	if q := show(name); q.Type != "fifo" || q.Encryption != "sqs" || !q.ContentDedup {
		t.Errorf("shown as %s with %+v", q.Type, q.Details)
	}
	p := newDeadLetterPair(t, s)
	dead := show(p.dead)
	if got := show(p.source).RedrivePolicy; *got != (RedrivePolicy{p.dead, dead.ARN, 1}) || !slices.Equal(dead.DeadLetterSources, []string{p.source}) {
		t.Errorf("the policy is %+v, and the sources are %v", got, dead.DeadLetterSources)
	}
	_, err := b.Show(t.Context(), p.dead+"-not")
	wantBrowseError(t, err, ErrNoQueue, p.dead+"-not", s.URL, "does not exist")
}

func TestBrowserListsInPages(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t, sqstest.ListsInOnePage, sqstest.ListsLate)
	other, _ := s.Queue(t, false, nil)
	prefix := other + "-"
	for i := range 5 {
		s.NamedQueue(t, fmt.Sprint(prefix, i), nil)
	}
	b, listing, got := browserAt(t, s.URL, ""), Listing{Prefix: prefix, Limit: 2}, ""
	for more := true; more; more = listing.Cursor != "" {
		page, err := b.List(t.Context(), listing)
		if err != nil {
			t.Fatal(err)
		}
		for _, q := range page.Queues {
			got += strings.TrimPrefix(nameInARN(q.ARN), prefix)
		}
		got, listing.Cursor = got+" ", page.NextCursor
	}
	if got != "01 23 4 " {
		t.Errorf("the pages are %q", got)
	}
}

func TestBrowserListsQueuesDespiteDeniedOrDeletedOnes(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t, sqstest.ListsLate)
	name, _ := s.Queue(t, false, nil)
	list := func(intercept sqsproxy.Interceptors) ([]QueueInfo, error) {
		page, err := browserAt(t, sqsproxy.Start(t, s, intercept).URL, "").List(t.Context(), Listing{Prefix: name})
		return page.Queues, err
	}
	if got, err := list(nil); err != nil || len(got) != 1 || got[0].Name != name || got[0].Details == nil {
		t.Errorf("listed %+v, %v", got, err)
	}
	deny := sqsproxy.Refusing(http.StatusForbidden, "AccessDenied")
	if got, err := list(sqsproxy.Interceptors{"GetQueueAttributes": deny}); err != nil || len(got) != 1 || got[0].Details != nil || !strings.Contains(got[0].Error, "allow sqs:GetQueueAttributes") {
		t.Errorf("without its attributes, listed %+v, %v", got, err)
	}
	if got, err := list(sqsproxy.Interceptors{"GetQueueAttributes": sqsproxy.Refusing(http.StatusBadRequest, "QueueDoesNotExist")}); err != nil || len(got) != 0 {
		t.Errorf("once deleted, listed %+v, %v", got, err)
	}
	_, err := list(sqsproxy.Interceptors{"GetQueueAttributes": sqsproxy.Refusing(http.StatusInternalServerError, "InternalFailure")})
	wantBrowseError(t, err, ErrUnavailable, name, "InternalFailure")
	_, err = list(sqsproxy.Interceptors{"ListQueues": deny})
	wantBrowseError(t, err, ErrDenied, "SQS at http", "allow sqs:ListQueues")
}

func TestBrowserNeedsNoLookupForItsOwnURL(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	name, url := s.Queue(t, false, nil)
	deny := sqsproxy.Refusing(http.StatusForbidden, "AccessDenied")
	b := browserAt(t, sqsproxy.Start(t, s, sqsproxy.Interceptors{"GetQueueUrl": deny, "ListDeadLetterSourceQueues": deny}).URL, url)
	if q, err := b.Show(t.Context(), b.Own()); err != nil || q.Name != name || q.DeadLetterSources != nil {
		t.Errorf("shown as %+v, %v", q, err)
	}
	_, err := b.Show(t.Context(), "another")
	wantBrowseError(t, err, ErrDenied, "allow sqs:GetQueueUrl")
	_, err = b.Show(t.Context(), url)
	wantBrowseError(t, err, ErrInvalid, "not a queue's name")
}

func TestBrowserSendsEachDraftOnce(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	name, url := s.Queue(t, true, nil)
	b := browserAt(t, s.URL, "")
	draft := sqs.Draft{Body: "Zoë", Attributes: devices.Metadata{"total": devices.Number("12345678901234567890123")}}
	var ids []string
	for _, dedup := range []string{"", "", "same", "same"} {
		draft.DedupID = dedup
		sent, err := b.Send(t.Context(), name, draft)
		if err != nil {
			t.Fatal(err)
		}
		ids = append(ids, sent.MessageID)
	}
	depth := s.Depth(t, url)
	got := receive(t, s, url)[0]
	total := got.MessageAttributes["total"]
	if depth != 3 || *got.MessageId != ids[0] || *got.Body != "Zoë" || got.Attributes["MessageGroupId"] != "sluice" || *total.DataType != "Number" || *total.StringValue != "12345678901234567890123" {
		t.Errorf("%d messages, the first of them %s with %v", depth, *got.Body, got.Attributes)
	}
}

func TestBrowserRefusesBeforeAnyCall(t *testing.T) {
	t.Parallel()
	p := sqsproxy.Start(t, sqstest.StartLocal(t), nil)
	b := browserAt(t, p.URL, "")
	for _, c := range []struct {
		queue string
		draft sqs.Draft
		want  string
	}{
		{"q", sqs.Draft{}, "body is empty"},
		{"q", sqs.Draft{Body: "a\xff"}, "not valid UTF-8"},
		{"q", sqs.Draft{Body: "x", Delay: time.Hour}, "up to 900"},
		{"q", sqs.Draft{Body: "x", DedupID: "d"}, "only a FIFO queue"},
		{"q.fifo", sqs.Draft{Body: "x", Delay: time.Second}, "takes no delay"},
		{"q.fifo", sqs.Draft{Body: "x", GroupID: "a b"}, "no spaces"},
		{"q", sqs.Draft{Body: "x", Attributes: devices.Metadata{"AWS.x": devices.Text("1")}}, "reserved"},
		{"q", sqs.Draft{Body: "x", Attributes: devices.Metadata{"a": devices.Text("")}}, "leave it out"},
		{"q", sqs.Draft{Body: "x", Attributes: devices.Metadata{"a": devices.Number("one")}}, "not a number"},
	} {
		_, err := b.Send(t.Context(), c.queue, c.draft)
		wantBrowseError(t, err, ErrInvalid, c.want)
	}
	_, err := b.List(t.Context(), Listing{Limit: MaxListed + 1})
	wantBrowseError(t, err, ErrInvalid, "1 to 1000")
	_, err = b.List(t.Context(), Listing{Prefix: "orders*"})
	wantBrowseError(t, err, ErrInvalid, "without wildcards")
	_, err = b.Redrive(t.Context(), "q", Redrive{Rate: maxMoveRate + 1})
	wantBrowseError(t, err, ErrInvalid, "1 to 500")
	if calls := p.Calls(""); len(calls) != 0 {
		t.Errorf("made the calls %+v", calls)
	}
}

func TestBrowserRedrivesToTheSourceOrAnotherQueue(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits until messages become dead letters")
	}
	t.Parallel()
	s := sqstest.Start(t, sqstest.LacksMoveTasks)
	p := newDeadLetterPair(t, s, "1", "2", "3")
	other, otherURL := s.Queue(t, false, nil)
	fifo, _ := s.Queue(t, true, nil)
	b := browserAt(t, s.URL, "")
	for want, c := range map[string]struct{ queue, to string }{
		"its dead letters are in " + p.dead: {p.source, ""},
		"StartMessageMoveTask was refused":  {other, ""},
		"to itself":                         {p.dead, p.dead},
		"both be FIFO":                      {p.dead, fifo},
	} {
		_, err := b.Redrive(t.Context(), c.queue, Redrive{To: c.to})
		wantBrowseError(t, err, ErrInvalid, want)
	}
	redrive := func(r Redrive, toURL string, n int) {
		t.Helper()
		move, err := b.Redrive(t.Context(), p.dead, r)
		if err == nil {
			move, err = b.Follow(t.Context(), move, func(Move) {})
		}
		if err != nil || move.State != MoveCompleted || move.Moved != int64(n) || move.To != r.To || move.Rate != r.Rate {
			t.Fatalf("ended as %+v, %v", move, err)
		}
		eventually(t, "the messages have moved", func() bool { return s.Depth(t, toURL) == n && s.Depth(t, p.deadURL) == 0 })
	}
	redrive(Redrive{}, p.sourceURL, 3)
	s.Send(t, p.deadURL, "", "4")
	redrive(Redrive{To: other, Rate: 7}, otherURL, 1)
	if moves, err := b.Redrives(t.Context(), p.dead); err != nil || len(moves) != 2 || moves[0].To != other {
		t.Errorf("the redrives are %+v, %v", moves, err)
	}
}

func TestBrowserFollowsItsOwnTaskThroughLagAndOutage(t *testing.T) {
	t.Parallel()
	s := sqstest.StartLocal(t)
	p := newDeadLetterPair(t, s)
	task := func(status string, moved, started int) map[string]any {
		return map[string]any{"Status": status, "ApproximateNumberOfMessagesMoved": moved, "StartedTimestamp": started}
	}
	old := task("COMPLETED", 99, 1000)
	lists := [][]map[string]any{
		{old}, {old}, {task("RUNNING", 0, 2000), old}, nil, {task("RUNNING", 4, 2000), old}, {task("RUNNING", 0, 3000), task("FAILED", 6, 2000), old},
	}
	b := browserAt(t, sqsproxy.Start(t, s, sqsproxy.Interceptors{"ListMessageMoveTasks": func(x *sqsproxy.Request) bool {
		if list := lists[min(x.Number, len(lists))-1]; list != nil {
			x.Answer(http.StatusOK, map[string]any{"Results": list})
		} else {
			x.Refuse(http.StatusServiceUnavailable, "ServiceUnavailable")
		}
		return true
	}}).URL, "")
	move, err := b.Redrive(t.Context(), p.dead, Redrive{})
	if err != nil {
		t.Fatal(err)
	}
	var steps []int64
	move, err = b.Follow(t.Context(), move, func(m Move) { steps = append(steps, m.Moved) })
	if err != nil || move.State != "failed" || move.Moved != 6 || !slices.Equal(steps, []int64{0, 4}) {
		t.Errorf("after %v it ended as %+v, %v", steps, move, err)
	}
	_, err = b.Redrive(t.Context(), p.dead, Redrive{})
	wantBrowseError(t, err, ErrBusy, "under way")
}

func TestBrowserReportsUnsupportedActions(t *testing.T) {
	t.Parallel()
	s := sqstest.StartLocal(t)
	p := newDeadLetterPair(t, s)
	redrive := func(intercept sqsproxy.Interceptors) (Move, error) {
		return browserAt(t, sqsproxy.Start(t, s, intercept).URL, "").Redrive(t.Context(), p.dead, Redrive{})
	}
	for _, lack := range []func(*sqsproxy.Request) bool{
		sqsproxy.Refusing(http.StatusBadRequest, "InvalidAction"),
		sqsproxy.Refusing(http.StatusBadRequest, "UnsupportedOperation"),
		sqsproxy.Refusing(http.StatusNotImplemented, "InternalFailure"),
		func(x *sqsproxy.Request) bool {
			http.Error(x.Writer, "<html>", http.StatusInternalServerError)
			return true
		},
	} {
		_, err := redrive(sqsproxy.Interceptors{"StartMessageMoveTask": lack, "ListMessageMoveTasks": lack})
		wantBrowseError(t, err, ErrUnsupported, "support StartMessageMoveTask", "nothing was moved")
	}
	_, err := redrive(sqsproxy.Interceptors{"StartMessageMoveTask": sqsproxy.Refusing(http.StatusInternalServerError, "InternalFailure")})
	wantBrowseError(t, err, ErrUnavailable, "InternalFailure")
	move, err := redrive(sqsproxy.Interceptors{"ListMessageMoveTasks": sqsproxy.Refusing(http.StatusForbidden, "AccessDenied")})
	if err != nil || move.State != MoveStarted || !strings.Contains(move.Reason, "allow sqs:ListMessageMoveTasks") {
		t.Errorf("with no right to follow it: %+v, %v", move, err)
	}
}
