package demo

import (
	"math/rand/v2"
	"strconv"
	"time"
)

// A sample is one message for an SQS queue. In a FIFO queue it has a group,
// and its id marks a repeat.
type sample struct {
	queue, group string
	id           int
	body         any
}

// samples returns an order, and what else the shop sends at the same moment.
func samples(id int) []sample {
	o := newOrder(id)
	all := []sample{{queue: ordersQueue, group: o.Customer.ID, id: id, body: o}}
	if id%3 == 0 {
		p := newPayment(id / 3)
		all = append(all, sample{queue: paymentsQueue, group: p.Account, id: id, body: p})
	}
	if id%20 == 5 {
		all = append(all, sample{queue: returnsQueue, body: newReturn(id / 20)})
	}
	return all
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

func customers() []customer {
	return []customer{
		{ID: "C-11", Name: "Harbour Café", City: "Lisbon"},
		{ID: "C-12", Name: "North Cycles", City: "Oslo"},
		{ID: "C-13", Name: "Corner Books", City: "Leeds"},
		{ID: "C-14", Name: "Hill Bakery", City: "Lyon"},
		{ID: "C-15", Name: "River Tools", City: "Porto"},
		{ID: "C-16", Name: "Station Flowers", City: "Graz"},
	}
}

func newOrder(id int) order {
	all := customers()
	catalogue := []item{
		{SKU: "CUP-250", Quantity: 0, Price: 450},
		{SKU: "BAG-KRAFT", Quantity: 0, Price: 35},
		{SKU: "TAPE-48", Quantity: 0, Price: 290},
		{SKU: "BOX-M", Quantity: 0, Price: 120},
		{SKU: "LABEL-A6", Quantity: 0, Price: 15},
	}
	o := order{ID: id, Status: "paid", PlacedAt: time.Now().UTC().Truncate(time.Second), Customer: all[rand.N(len(all))]}
	switch id % 10 {
	case 2:
		o.Status = "pending"
	case 7:
		o.Status = []string{"cancelled", "paid"}[id/10%2]
	}
	for _, index := range rand.Perm(len(catalogue))[:1+rand.N(3)] {
		line := catalogue[index]
		line.Quantity = 1 + rand.N(24)
		o.Items = append(o.Items, line)
	}
	return o
}

type payment struct {
	ID      string `json:"payment_id"`
	Account string `json:"account"`
	Amount  int    `json:"amount_cents"`
}

// newPayment cycles through the customers, so the account whose payments the partner rejects always gets more
// payments.
func newPayment(number int) payment {
	all := customers()
	return payment{ID: "P-" + strconv.Itoa(number), Account: all[number%len(all)].ID, Amount: 500 + rand.N(20_000)}
}

// A productReturn is the goods that a customer sends back.
type productReturn struct {
	ID      string         `json:"return_id"`
	Account string         `json:"account"`
	Items   []returnedItem `json:"items"`
}

type returnedItem struct {
	item
	Condition string `json:"condition"`
}

func newReturn(number int) productReturn {
	o := newOrder(number)
	conditions := []string{"unopened", "damaged", "used"}
	p := productReturn{ID: "R-" + strconv.Itoa(number), Account: o.Customer.ID}
	for i, line := range o.Items {
		p.Items = append(p.Items, returnedItem{line, conditions[(number+1+i)%len(conditions)]})
	}
	return p
}
