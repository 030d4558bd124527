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

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/repository"
)

const (
	firstOrder = 100
	// opening is how many orders come at once at the start, so that the first page has every state on it.
	opening = 30
)

// Traffic sends orders to the local SQS, about two a second, until ctx ends.
// Their numbers go on from those that the engine has stored.
func Traffic(ctx context.Context, e *engine.Engine, endpoint string) error {
	q, err := e.Queue("orders", "store")
	if err != nil {
		return err
	}
	status, err := q.Status(ctx)
	if err != nil {
		return err
	}
	first := firstOrder
	for _, state := range repository.States() {
		first += int(status.Counts.Of(state))
	}
	for id := first; ; id++ {
		if err := send(ctx, endpoint, newOrder(id)); err != nil {
			return err
		}
		if id-first >= opening && !backoff.Sleep(ctx, 100*time.Millisecond+rand.N(800*time.Millisecond)) {
			return nil
		}
	}
}

type order struct {
	ID       int       `json:"order_id"`
	Status   string    `json:"status"`
	PlacedAt time.Time `json:"placed_at"`
	Customer customer  `json:"customer"`
	Items    []item    `json:"items"`
}

type customer struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	City string `json:"city"`
}

type item struct {
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
	Price    int    `json:"price_cents"`
}

func newOrder(id int) order {
	customers := []customer{
		{"C-11", "Harbour Café", "Lisbon"}, {"C-12", "North Cycles", "Oslo"}, {"C-13", "Corner Books", "Leeds"},
		{"C-14", "Hill Bakery", "Lyon"}, {"C-15", "River Tools", "Porto"}, {"C-16", "Station Flowers", "Graz"},
	}
	catalogue := []item{{"CUP-250", 0, 450}, {"BAG-KRAFT", 0, 35}, {"TAPE-48", 0, 290}, {"BOX-M", 0, 120}, {"LABEL-A6", 0, 15}}
	o := order{ID: id, Status: "paid", PlacedAt: time.Now().UTC().Truncate(time.Second), Customer: customers[rand.N(len(customers))]}
	switch id % 10 {
	case 2:
		o.Status = "pending"
	case 7:
		o.Status = []string{"cancelled", "paid"}[id/10%2]
	}
	for _, place := range rand.Perm(len(catalogue))[:1+rand.N(3)] {
		line := catalogue[place]
		line.Quantity = 1 + rand.N(24)
		o.Items = append(o.Items, line)
	}
	return o
}

// send speaks SQS's protocol itself, since the local server wants no signature.
func send(ctx context.Context, endpoint string, o order) error {
	body, err := json.Marshal(o)
	if err != nil {
		return err
	}
	call, err := json.Marshal(map[string]any{
		"QueueUrl": endpoint + "/000000000000/" + ordersQueue, "MessageBody": string(body),
		"MessageGroupId": o.Customer.ID, "MessageDeduplicationId": strconv.Itoa(o.ID),
		"MessageAttributes": map[string]any{"shop": map[string]string{"DataType": "String", "StringValue": "web"}},
	})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, bytes.NewReader(call))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-amz-json-1.0")
	request.Header.Set("X-Amz-Target", "AmazonSQS.SendMessage")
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
