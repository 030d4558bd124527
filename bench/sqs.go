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

	"github.com/sluice-engine/sluice/internal/localsqs"
	"github.com/sluice-engine/sluice/internal/sqstest"
)

// manyReceivers is enough receives at once to keep every core busy.
const manyReceivers = 16

// A backlog is a standard queue of a local SQS, with messages waiting.
type backlog struct {
	client        *sqs.Client
	endpoint, url string
	ledger        *ledger
	// lag is added to each call, and calls counts them since the queue was filled.
	lag, calls atomic.Int64
}

func (r *rig) backlog(ctx context.Context, n int, lag time.Duration) (*backlog, error) {
	b, local := &backlog{ledger: newLedger(0)}, localsqs.New()
	if err := local.CreateQueue("bench", nil); err != nil {
		return nil, err
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		b.calls.Add(1)
		time.Sleep(time.Duration(b.lag.Load()))
		local.ServeHTTP(w, request)
	}))
	r.later(func() error { server.CloseClientConnections(); server.Close(); return nil })
	b.endpoint, b.url = server.URL, server.URL+"/000000000000/bench"
	pooled := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.MaxIdleConnsPerHost = manyReceivers })
	b.client = sqs.New(sqs.Options{
		Region: "us-east-1", BaseEndpoint: &b.endpoint, Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", ""),
		HTTPClient: sqstest.ReadOnlyBodies{Client: pooled},
	})
	for from := b.ledger.expect(n); from < n; from += 10 {
		var entries []types.SendMessageBatchRequestEntry
		for i := from; i < min(from+10, n); i++ {
			entries = append(entries, types.SendMessageBatchRequestEntry{Id: aws.String(strconv.Itoa(i)), MessageBody: aws.String(string(r.corpus.body(i)))})
		}
		if _, err := b.client.SendMessageBatch(ctx, &sqs.SendMessageBatchInput{QueueUrl: &b.url, Entries: entries}); err != nil {
			return nil, err
		}
	}
	b.calls.Store(0)
	b.lag.Store(int64(lag))
	return b, nil
}

// emptied waits until every message has been deleted.
func (b *backlog) emptied(ctx context.Context) error {
	return until(ctx, func() (bool, error) {
		out, err := b.client.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: &b.url, AttributeNames: []types.QueueAttributeName{"All"}})
		return err == nil && out.Attributes["ApproximateNumberOfMessages"] == "0" && out.Attributes["ApproximateNumberOfMessagesNotVisible"] == "0", err
	})
}

// loop receives and deletes until the queue has no more. It asks for the attributes, as Sluice does.
func (b *backlog) loop(ctx context.Context) error {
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
			b.ledger.deliver(number(*m.Body))
			entries = append(entries, types.DeleteMessageBatchRequestEntry{Id: m.MessageId, ReceiptHandle: m.ReceiptHandle})
		}
		if _, err := b.client.DeleteMessageBatch(ctx, &sqs.DeleteMessageBatchInput{QueueUrl: &b.url, Entries: entries}); err != nil {
			return err
		}
	}
}

func (r *rig) bareSDK(n, receivers int) turn {
	return turn{"bare_sdk", func(ctx context.Context) (float64, error) {
		b, err := r.backlog(ctx, n, 0)
		if err != nil {
			return 0, err
		}
		perSecond, err := rate(n, func() error {
			var loops errgroup.Group
			for range receivers {
				loops.Go(func() error { return b.loop(ctx) })
			}
			return loops.Wait()
		})
		if err != nil {
			return 0, err
		}
		_, err = b.ledger.await(ctx)
		return perSecond, errors.Join(err, b.emptied(ctx))
	}}
}

// fromSQS is a turn of sqs-listen, a queue in batch mode and the sink. It notes the calls that each message took.
func (r *rig) fromSQS(name string, n, concurrency int, lag time.Duration, calls *[]float64) turn {
	return turn{name, func(ctx context.Context) (float64, error) {
		b, err := r.backlog(ctx, n, lag)
		if err != nil {
			return 0, err
		}
		source := fmt.Sprintf("type: sqs-listen, queue: '%s', endpoint: '%s', concurrency: %d", b.url, b.endpoint, concurrency)
		s, err := r.sluice(plan{source: source, queue: batchMode, ledger: b.ledger})(ctx)
		if err != nil {
			return 0, err
		}
		perSecond, err := s.timed(ctx, n, func() error { return s.start(ctx) }, func() error { return s.delivery(ctx) }, func() error { return b.emptied(ctx) })
		*calls = append(*calls, float64(b.calls.Load())/float64(n))
		return perSecond, err
	}}
}

// sqs gives each side one receive at a time, which is the default.
func (r *rig) sqs(ctx context.Context) error { return r.againstSDK(ctx, "sqs", r.count(8000), 1) }

func (r *rig) saturatedSQS(ctx context.Context) error {
	return r.againstSDK(ctx, "saturated_sqs", r.count(20_000), manyReceivers)
}

func (r *rig) againstSDK(ctx context.Context, name string, n, receivers int) error {
	rates, err := r.turns(ctx, name, r.report.Rates, r.fromSQS("sluice", n, receivers, 0, new([]float64)), r.bareSDK(n, receivers))
	r.report.compare(name+"_vs_bare_sdk", rates["sluice"], rates["bare_sdk"])
	return err
}

// network adds the time of a real network to each call.
func (r *rig) network(ctx context.Context) error {
	var turns []turn
	var calls []float64
	for _, concurrency := range []int{1, 4, 16} {
		turns = append(turns, r.fromSQS(fmt.Sprintf("%02d_receivers", concurrency), r.count(500*concurrency), concurrency, 20*time.Millisecond, &calls))
	}
	rates, err := r.turns(ctx, "sqs_20ms", r.report.Rates, turns...)
	r.report.compare("sqs_16_receivers_vs_1", rates["16_receivers"], rates["01_receivers"])
	r.report.Figures["sqs_20ms/requests_per_message"] = median(calls)
	return err
}
