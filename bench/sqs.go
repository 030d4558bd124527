package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"

	"github.com/sluice-engine/sluice/internal/dev/localsqs"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

// manyReceivers is enough receives at once to keep every core busy.
const manyReceivers = 16

// A backlog is a standard queue of a local SQS, with messages waiting.
type backlog struct {
	client        *sqs.Client
	endpoint, url string
	checker       *checker
	// lag is added to each call, and calls counts them since the queue was filled.
	lag, calls atomic.Int64
}

func newBacklog(ctx context.Context, r *rig, n int, lag time.Duration) (*backlog, error) {
	b := &backlog{checker: newChecker(0)}
	local := localsqs.New()
	if err := local.CreateQueue("bench", nil); err != nil {
		return nil, err
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		b.calls.Add(1)
		time.Sleep(time.Duration(b.lag.Load()))
		local.ServeHTTP(w, request)
	}))
	r.onCleanup(func() error { server.CloseClientConnections(); server.Close(); return nil })
	b.endpoint = server.URL
	b.url = server.URL + "/000000000000/bench"
	pooled := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.MaxIdleConnsPerHost = manyReceivers })
	b.client = sqs.New(sqs.Options{
		Region: "us-east-1", BaseEndpoint: &b.endpoint, Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", ""),
		HTTPClient: sqstest.ReadOnlyBodies{Client: pooled},
	})
	for from := b.checker.expect(n); from < n; from += 10 {
		var entries []types.SendMessageBatchRequestEntry
		for i := from; i < min(from+10, n); i++ {
			entries = append(entries, types.SendMessageBatchRequestEntry{
				Id:          aws.String(strconv.Itoa(i)),
				MessageBody: aws.String(string(r.corpus.body(i))),
			})
		}
		if _, err := b.client.SendMessageBatch(ctx, &sqs.SendMessageBatchInput{QueueUrl: &b.url, Entries: entries}); err != nil {
			return nil, err
		}
	}
	b.calls.Store(0)
	b.lag.Store(int64(lag))
	return b, nil
}

// awaitEmpty waits until every message has been deleted.
func (b *backlog) awaitEmpty(ctx context.Context) error {
	return waitUntil(ctx, func() (bool, error) {
		out, err := b.client.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: &b.url, AttributeNames: []types.QueueAttributeName{"All"}})
		if err != nil {
			return false, err
		}
		return out.Attributes["ApproximateNumberOfMessages"] == "0" && out.Attributes["ApproximateNumberOfMessagesNotVisible"] == "0", nil
	})
}

// receiveAll receives and deletes until the queue has no more. It asks for the attributes, as Sluice does.
func (b *backlog) receiveAll(ctx context.Context) error {
	for {
		got, err := b.client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
			QueueUrl: &b.url, MaxNumberOfMessages: 10,
			MessageAttributeNames: []string{"All"}, MessageSystemAttributeNames: []types.MessageSystemAttributeName{"All"},
		})
		if err != nil || len(got.Messages) == 0 {
			return err
		}
		var entries []types.DeleteMessageBatchRequestEntry
		for _, m := range got.Messages {
			b.checker.deliver(messageNumber(*m.Body))
			entries = append(entries, types.DeleteMessageBatchRequestEntry{Id: m.MessageId, ReceiptHandle: m.ReceiptHandle})
		}
		if _, err := b.client.DeleteMessageBatch(ctx, &sqs.DeleteMessageBatchInput{QueueUrl: &b.url, Entries: entries}); err != nil {
			return err
		}
	}
}

func bareSDK(r *rig, n, receivers int) measurement {
	return measurement{"bare_sdk", func(ctx context.Context) (float64, error) {
		b, err := newBacklog(ctx, r, n, 0)
		if err != nil {
			return 0, err
		}
		perSecond, err := rate(n, func() error {
			var loops errgroup.Group
			for range receivers {
				loops.Go(func() error { return b.receiveAll(ctx) })
			}
			return loops.Wait()
		})
		if err != nil {
			return 0, err
		}
		_, err = b.checker.await(ctx)
		return perSecond, errors.Join(err, b.awaitEmpty(ctx))
	}}
}

// sluiceFromSQS measures sqs-listen, a queue in batch mode and the sink. A concurrency of 0 leaves that setting
// out. It appends the number of SQS calls per message to calls.
func sluiceFromSQS(r *rig, name string, n, concurrency int, lag time.Duration, calls *[]float64) measurement {
	return measurement{name, func(ctx context.Context) (float64, error) {
		b, err := newBacklog(ctx, r, n, lag)
		if err != nil {
			return 0, err
		}
		source := fmt.Sprintf("type: sqs-listen, queue: '%s', endpoint: '%s'", b.url, b.endpoint)
		if concurrency > 0 {
			source += fmt.Sprintf(", concurrency: %d", concurrency)
		}
		s, err := sluiceOpener(r, channelSpec{source: source, queue: batchMode, checker: b.checker})(ctx)
		if err != nil {
			return 0, err
		}
		perSecond, err := s.timed(ctx, n,
			func() error { return s.start(ctx) },
			func() error { return s.awaitDelivery(ctx) },
			func() error { return b.awaitEmpty(ctx) })
		*calls = append(*calls, float64(b.calls.Load())/float64(n))
		return perSecond, err
	}}
}

// benchSQS gives each side one receive at a time.
func benchSQS(ctx context.Context, r *rig) error {
	return compareWithSDK(ctx, r, "sqs", r.count(8000), 1)
}

func benchSaturatedSQS(ctx context.Context, r *rig) error {
	return compareWithSDK(ctx, r, "saturated_sqs", r.count(20_000), manyReceivers)
}

func compareWithSDK(ctx context.Context, r *rig, name string, n, receivers int) error {
	rates, err := r.runRounds(ctx, name, r.report.Rates, sluiceFromSQS(r, "sluice", n, receivers, 0, new([]float64)), bareSDK(r, n, receivers))
	r.report.compare(name+"_vs_bare_sdk", rates["sluice"], rates["bare_sdk"])
	return err
}

// benchNetwork adds the latency of a real network to each call. It compares a listener that has no settings
// with one that has a fixed, high concurrency.
func benchNetwork(ctx context.Context, r *rig) error {
	const lag = 20 * time.Millisecond
	n := r.count(6000)
	var defaultCalls, tunedCalls []float64
	rates, err := r.runRounds(ctx, "sqs_20ms", r.report.Rates,
		sluiceFromSQS(r, "default", n, 0, lag, &defaultCalls),
		sluiceFromSQS(r, "tuned", n, manyReceivers, lag, &tunedCalls))
	if err != nil {
		return err
	}
	r.report.compare("sqs_default_vs_tuned", rates["default"], rates["tuned"])
	r.report.Figures["sqs_20ms/default_requests_per_message"] = median(defaultCalls)
	r.report.Figures["sqs_20ms/tuned_requests_per_message"] = median(tunedCalls)
	return nil
}
