package localsqs_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/internal/dev/localsqs"
)

type attributes = map[string]types.MessageAttributeValue

func TestContentComesBackExactly(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false, nil)
	body := "<a>\t\"Grüße\" 🚢\r\n" + strings.Repeat("\"", 1<<19)
	sent := attributes{
		"app.count": typed("Number.long", "12345678901234567890123456789012345678"),
		"app.icon":  {DataType: aws.String("Binary.gif"), BinaryValue: []byte{0, 1, 0xfe}},
		"other":     typed("String", "ß"),
	}
	out, err := f.send(sqs.SendMessageInput{MessageBody: &body, MessageAttributes: sent})
	wantCode(t, err, "")

	m := f.receive(sqs.ReceiveMessageInput{MessageAttributeNames: []string{"All"}})[0]
	if *m.Body != body || !reflect.DeepEqual(m.MessageAttributes, sent) || *m.MD5OfMessageAttributes != *out.MD5OfMessageAttributes {
		t.Fatalf("the body or the attributes changed: %v", m.MessageAttributes)
	}
	wantCode(t, f.hide(m, 0), "")
	delete(sent, "other")
	m = f.receive(sqs.ReceiveMessageInput{MessageAttributeNames: []string{"app.*"}})[0]
	if !reflect.DeepEqual(m.MessageAttributes, sent) || len(m.Attributes) != 0 {
		t.Fatalf("asked for app.*, and got %v and %v", m.MessageAttributes, m.Attributes)
	}
}

func TestBadSendsAreRefused(t *testing.T) {
	t.Parallel()
	standard := newFixture(t, false, nil)
	fifo := standard.sibling(true, nil)
	x := aws.String("x")
	with := func(name string, a types.MessageAttributeValue) sqs.SendMessageInput {
		return sqs.SendMessageInput{MessageBody: x, MessageAttributes: attributes{name: a}}
	}
	const invalid = "InvalidParameterValue"
	for name, c := range map[string]struct {
		queue fixture
		in    sqs.SendMessageInput
		code  string
	}{
		"no body":           {standard, sqs.SendMessageInput{MessageBody: aws.String("")}, "MissingParameter"},
		"control character": {standard, sqs.SendMessageInput{MessageBody: aws.String("\x1b")}, "InvalidMessageContents"},
		"too big":           {standard, with("a", typed("String", strings.Repeat("x", 1<<20))), invalid},
		"huge request":      {standard, sqs.SendMessageInput{MessageBody: aws.String(strings.Repeat("x", 7<<20))}, invalid},
		"reserved name":     {standard, with("Amazon.a", typed("String", "v")), invalid},
		"two dots":          {standard, with("a..b", typed("String", "v")), invalid},
		"unknown type":      {standard, with("a", typed("Text", "v")), invalid},
		"wrong value":       {standard, with("a", typed("Binary", "v")), invalid},
		"not a number":      {standard, with("a", typed("Number", "NaN")), invalid},
		"long delay":        {standard, sqs.SendMessageInput{MessageBody: x, DelaySeconds: 901}, invalid},
		"standard dedup id": {standard, sqs.SendMessageInput{MessageBody: x, MessageDeduplicationId: x}, invalid},
		"FIFO, no group":    {fifo, sqs.SendMessageInput{MessageBody: x, MessageDeduplicationId: x}, "MissingParameter"},
		"FIFO, no dedup id": {fifo, sqs.SendMessageInput{MessageBody: x, MessageGroupId: x}, invalid},
		"FIFO delay":        {fifo, sqs.SendMessageInput{MessageBody: x, MessageGroupId: x, MessageDeduplicationId: x, DelaySeconds: 1}, invalid},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := c.queue.send(c.in)
			wantCode(t, err, c.code)
			if c.queue.Depth(t, c.queue.url) != 0 {
				t.Fatal("the message was enqueued")
			}
		})
	}
}

func TestBatchesFailByEntryOrWhole(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false, nil)
	send := func(ids string, bodies ...string) (*sqs.SendMessageBatchOutput, error) {
		in := &sqs.SendMessageBatchInput{QueueUrl: &f.url}
		for i, body := range bodies {
			in.Entries = append(in.Entries, types.SendMessageBatchRequestEntry{Id: aws.String(ids[i : i+1]), MessageBody: &body})
		}
		return f.Client.SendMessageBatch(t.Context(), in)
	}
	_, err := send("aa", "1", "2")
	wantCode(t, err, "BatchEntryIdsNotDistinct")
	_, err = send("abcdefghijk", slices.Repeat([]string{"1"}, 11)...)
	wantCode(t, err, "TooManyEntriesInBatchRequest")
	_, err = send("ab", strings.Repeat("1", 1<<20), "2")
	wantCode(t, err, "BatchRequestTooLong")

	out, err := send("abc", "1", "\x00", "3")
	wantCode(t, err, "")
	if len(out.Successful) != 2 || len(out.Failed) != 1 || *out.Failed[0].Id != "b" || !out.Failed[0].SenderFault {
		t.Fatalf("%d entries succeeded, and these failed: %v", len(out.Successful), out.Failed)
	}
	f.expect(10, "1 3")
}

func TestManagingQueues(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false, nil)
	var urls []string
	for i := range 3 {
		out, err := f.Client.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: aws.String("shop-" + strconv.Itoa(i))})
		wantCode(t, err, "")
		urls = append(urls, *out.QueueUrl)
	}
	if want := f.URL + "/000000000000/shop-0"; urls[0] != want {
		t.Fatalf("the URL is %s, want %s", urls[0], want)
	}
	_, err := f.Client.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: aws.String("shop.fifo")})
	wantCode(t, err, "InvalidParameterValue")

	list := &sqs.ListQueuesInput{QueueNamePrefix: aws.String("shop"), MaxResults: aws.Int32(2)}
	for _, want := range [][]string{urls[:2], urls[2:]} {
		page, err := f.Client.ListQueues(t.Context(), list)
		wantCode(t, err, "")
		if !slices.Equal(page.QueueUrls, want) || (page.NextToken == nil) != (len(want) == 1) {
			t.Fatalf("the page is %v, want %v", page.QueueUrls, want)
		}
		list.NextToken = page.NextToken
	}

	_, err = f.Client.SetQueueAttributes(t.Context(), &sqs.SetQueueAttributesInput{QueueUrl: &f.url, Attributes: settings{"DelaySeconds": "60"}})
	wantCode(t, err, "")
	f.Send(t, f.url, "", "delayed")
	f.expect(1, "")
	_, err = f.Client.PurgeQueue(t.Context(), &sqs.PurgeQueueInput{QueueUrl: &f.url})
	wantCode(t, err, "")
	if f.Depth(t, f.url) != 0 {
		t.Fatal("the purge left a message")
	}

	_, err = f.Client.DeleteQueue(t.Context(), &sqs.DeleteQueueInput{QueueUrl: &urls[0]})
	wantCode(t, err, "")
	_, err = f.Client.GetQueueUrl(t.Context(), &sqs.GetQueueUrlInput{QueueName: aws.String("shop-0")})
	if !errors.As(err, new(*types.QueueDoesNotExist)) {
		t.Fatalf("a deleted queue gave %v", err)
	}
}

func TestCreateQueue(t *testing.T) {
	t.Parallel()
	s := localsqs.New()
	for _, c := range []struct {
		name     string
		settings settings
		want     string
	}{
		{"orders.fifo", settings{"ContentBasedDeduplication": "true"}, "<nil>"},
		{"orders.fifo", nil, "<nil>"},
		{"orders.fifo", settings{"DelaySeconds": "5"}, "another DelaySeconds"},
		{"orders", settings{"ContentBasedDeduplication": "true"}, "no attribute ContentBasedDeduplication"},
		{"orders", settings{"VisibilityTimeout": "soon"}, "not a valid VisibilityTimeout"},
		{"my orders", nil, "letters, digits"},
	} {
		if got := fmt.Sprint(s.CreateQueue(c.name, c.settings)); !strings.Contains(got, c.want) {
			t.Errorf("CreateQueue(%q, %v) = %s, want %s", c.name, c.settings, got, c.want)
		}
	}
}

// post calls the handler directly, so that a test can run on a fake clock.
func post(ctx context.Context, s *localsqs.Server, action, fields string) string {
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(`{"QueueUrl":"q.fifo",`+fields+`}`))
	r.Header.Set("X-Amz-Target", "AmazonSQS."+action)
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return w.Body.String()
}

func TestPollsRetentionAndDeduplicationOverTime(t *testing.T) {
	t.Parallel()
	const message = `"MessageBody":"hello","MessageGroupId":"g","MessageDeduplicationId":"d"`
	synctest.Test(t, func(t *testing.T) {
		s := localsqs.New()
		if err := s.CreateQueue("q.fifo", settings{"MessageRetentionPeriod": "60"}); err != nil {
			t.Fatal(err)
		}
		poll := func(ctx context.Context, why string, want bool, after time.Duration) {
			t.Helper()
			start := time.Now()
			got := post(ctx, s, "ReceiveMessage", `"WaitTimeSeconds":20`)
			if strings.Contains(got, "hello") != want || time.Since(start) != after {
				t.Fatalf("%s: got %s after %v", why, got, time.Since(start))
			}
		}
		poll(t.Context(), "an empty poll waits", false, 20*time.Second)

		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		poll(brief, "a poll ends with its request", false, time.Second)

		time.AfterFunc(3*time.Second, func() { post(t.Context(), s, "SendMessage", message) })
		poll(t.Context(), "a send wakes a poll", true, 3*time.Second)

		time.Sleep(time.Minute)
		poll(t.Context(), "retention drops the message", false, 20*time.Second)

		post(t.Context(), s, "SendMessage", message)
		poll(t.Context(), "the dedup id is remembered", false, 20*time.Second)

		time.Sleep(4 * time.Minute)
		post(t.Context(), s, "SendMessage", message)
		poll(t.Context(), "the dedup id is forgotten after five minutes", true, 0)
	})
}
