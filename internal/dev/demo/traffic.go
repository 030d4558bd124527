package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
)

const (
	firstOrder = 100
	// initialOrders is how many orders are sent at once at the start, so that the first page shows every state.
	initialOrders = 30
)

// Traffic sends orders to the local SQS, about two a second, until ctx ends. Some come with a payment or
// a return. It also sends [Admissions] to adtAddress. The numbers go on from those that the engine has stored.
func Traffic(ctx context.Context, e *inspect.Inspector, endpoint, adtAddress string) error {
	events, err := countStored(ctx, e, "admissions")
	if err != nil {
		return err
	}
	go Admissions(ctx, adtAddress, events)
	orders, err := countStored(ctx, e, "orders")
	if err != nil {
		return err
	}
	first := firstOrder + orders
	for id := first; ; id++ {
		for _, s := range samples(id) {
			if err := send(ctx, endpoint, s); err != nil {
				return err
			}
		}
		if id-first < initialOrders {
			continue
		}
		wait := 100*time.Millisecond + rand.N(800*time.Millisecond)
		if !backoff.Sleep(ctx, wait) {
			return nil
		}
	}
}

func countStored(ctx context.Context, e *inspect.Inspector, channel string) (count int, err error) {
	q, err := e.Queue(channel, "store")
	if err != nil {
		return 0, err
	}
	status, err := q.Status(ctx)
	for _, state := range record.States() {
		count += int(status.Counts.Of(state))
	}
	return count, err
}

func send(ctx context.Context, endpoint string, s sample) error {
	body, err := json.Marshal(s.body)
	if err != nil {
		return err
	}
	input := map[string]any{
		"MessageBody":       string(body),
		"MessageAttributes": map[string]any{"shop": map[string]string{"DataType": "String", "StringValue": "web"}},
	}
	if s.group != "" {
		input["MessageGroupId"] = s.group
		input["MessageDeduplicationId"] = strconv.Itoa(s.id)
	}
	return call(ctx, endpoint, s.queue, "SendMessage", input)
}

// call sends a request in the SQS protocol without the SDK, because the local server needs no signature.
func call(ctx context.Context, endpoint, queue, action string, input map[string]any) error {
	input["QueueUrl"] = endpoint + "/000000000000/" + queue
	body, err := json.Marshal(input)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-amz-json-1.0")
	request.Header.Set("X-Amz-Target", "AmazonSQS."+action)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the local SQS answered %s: %s", response.Status, answer)
	}
	return err
}
