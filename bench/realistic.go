package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// The two forms of the realistic channel's filter, which drops one order in four, and its mapping.
const (
	mappingInJQ = `
- {name: paid, type: filter, keep: '.status == "paid"'}
- {name: shape, type: transform, jq: '{order_id, total: (.items | map(.quantity * .price_cents) | add)}'}
`
	mappingInScript = `
- name: shape
  type: script
  source: |
    const order = msg.body
    if (order.status !== "paid") filter("not paid")
    const total = order.items.reduce((sum, item) => sum + item.quantity * item.price_cents, 0)
    msg.body = {order_id: order.order_id, total}
`
)

// shops is how many callers post orders at once. Each is one ordering key, and waits for its answer.
const shops = 64

// benchRealistic runs a whole channel: a webhook, two declared fields, a filter, a mapping and an HTTP destination.
func benchRealistic(ctx context.Context, r *rig) error {
	mapped, err := mapOrders(r.corpus)
	if err != nil {
		return err
	}
	measure := func(name, mapping string) measurement {
		return measurement{name, func(ctx context.Context) (float64, error) {
			return runRealistic(ctx, r, mapping, mapped)
		}}
	}
	rates, err := r.runRounds(ctx, "realistic", r.report.Rates, measure("jq", mappingInJQ), measure("script", mappingInScript))
	r.report.compare("script_vs_jq", rates["script"], rates["jq"])
	return err
}

// mapOrders returns a function that gives the body which the destination must receive for a message.
func mapOrders(c *corpus) (func(n int) []byte, error) {
	totals := make([]int, len(c.patterns))
	for i, pattern := range c.patterns {
		var order struct {
			Items []struct {
				Quantity int `json:"quantity"`
				Price    int `json:"price_cents"`
			} `json:"items"`
		}
		if err := json.Unmarshal(pattern, &order); err != nil {
			return nil, err
		}
		for _, item := range order.Items {
			totals[i] += item.Quantity * item.Price
		}
	}
	return func(n int) []byte {
		return fmt.Appendf(nil, `%s%0*d","total":%d}`, bodyStart, numberLength, n, totals[n%len(totals)])
	}, nil
}

// runRealistic returns the rate of orders from the first request to the last delivery.
func runRealistic(ctx context.Context, r *rig, mapping string, mapped func(n int) []byte) (float64, error) {
	check := newChecker(shops)
	check.filtered = func(n int) bool { return !r.corpus.isPaid(n) }
	var wrongBody atomic.Pointer[[]byte]
	partner := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body) // a truncated body is a wrong one
		n := messageNumber(body)
		if n >= 0 && !bytes.Equal(body, mapped(n)) {
			wrongBody.Store(&body)
		}
		check.deliver(n)
	}))
	r.onCleanup(func() error { partner.Close(); return nil })

	s, url, err := startWebhook(ctx, r, mapping+"- {name: erp, type: http-send, url: '"+partner.URL+"'}\n", check)
	if err != nil {
		return 0, err
	}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: shops}}
	defer client.CloseIdleConnections()
	post := func(n int) error { return postOrders(ctx, client, url, r.corpus, check.expect(n), n) }

	// The first orders open the connections and start the workers.
	if err := post(r.count(500)); err != nil {
		return 0, err
	}
	if err := s.check(ctx); err != nil {
		return 0, err
	}
	n := r.count(6000)
	perSecond, err := s.timed(ctx, n, func() error { return post(n) })
	if body := wrongBody.Load(); body != nil {
		return 0, fmt.Errorf("the destination received %s, and not %s", *body, mapped(messageNumber(*body)))
	}
	return perSecond, err
}

// startWebhook starts the channel, and returns its URL when it listens.
func startWebhook(ctx context.Context, r *rig, devices string, check *checker) (subject, string, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return subject{}, "", err
	}
	address := free.Addr().String()
	if err := free.Close(); err != nil {
		return subject{}, "", err
	}
	s, err := sluiceOpener(r, channelSpec{
		source:  fmt.Sprintf("type: http-listen, listen: %q, allow_anonymous: true, id_header: X-Delivery, headers: [X-Shop]", address),
		queue:   lanesMode + ", order_by: $meta.header_x_shop, fields: {order_id: .order_id, customer: .customer}",
		devices: devices,
		checker: check,
	})(ctx)
	if err != nil {
		return subject{}, "", err
	}
	if err := s.start(ctx); err != nil {
		return subject{}, "", err
	}
	url := "http://" + address + "/"
	return s, url, waitUntil(ctx, func() (bool, error) {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return false, nil //nolint:nilerr // the source does not listen yet
		}
		return true, conn.Close()
	})
}

// postOrders posts n orders, beginning with the number from.
func postOrders(ctx context.Context, client *http.Client, url string, c *corpus, from, n int) error {
	var callers errgroup.Group
	for first := from; first < from+shops; first++ {
		callers.Go(func() error {
			for number := first; number < from+n; number += shops {
				if err := postOrder(ctx, client, url, c, number); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return callers.Wait()
}

func postOrder(ctx context.Context, client *http.Client, url string, c *corpus, number int) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(c.body(number)))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Delivery", sourceID())
	request.Header.Set("X-Shop", strconv.Itoa(number%shops))
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusAccepted {
		return fmt.Errorf("the order %d got %s: %s", number, response.Status, answer)
	}
	return err
}
