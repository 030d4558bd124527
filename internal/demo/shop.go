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
	all := []sample{{ordersQueue, o.Customer.ID, id, o}}
	if id%3 == 0 {
		p := newPayment(id / 3)
		all = append(all, sample{paymentsQueue, p.Account, id, p})
	}
	if id%20 == 5 {
		all = append(all, sample{queue: returnsQueue, body: newParcel(id / 20)})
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
		{"C-11", "Harbour Café", "Lisbon"}, {"C-12", "North Cycles", "Oslo"}, {"C-13", "Corner Books", "Leeds"},
		{"C-14", "Hill Bakery", "Lyon"}, {"C-15", "River Tools", "Porto"}, {"C-16", "Station Flowers", "Graz"},
	}
}

func newOrder(id int) order {
	all := customers()
	catalogue := []item{{"CUP-250", 0, 450}, {"BAG-KRAFT", 0, 35}, {"TAPE-48", 0, 290}, {"BOX-M", 0, 120}, {"LABEL-A6", 0, 15}}
	o := order{ID: id, Status: "paid", PlacedAt: time.Now().UTC().Truncate(time.Second), Customer: all[rand.N(len(all))]}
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

type payment struct {
	ID      string `json:"payment_id"`
	Account string `json:"account"`
	Amount  int    `json:"amount_cents"`
}

// newPayment takes the customers in turn, so that the one whose payments the
// partner rejects always has more coming.
func newPayment(number int) payment {
	all := customers()
	return payment{"P-" + strconv.Itoa(number), all[number%len(all)].ID, 500 + rand.N(20_000)}
}

// A parcel is the goods that a customer sends back.
type parcel struct {
	ID      string     `json:"return_id"`
	Account string     `json:"account"`
	Items   []returned `json:"items"`
}

type returned struct {
	item
	Condition string `json:"condition"`
}

func newParcel(number int) parcel {
	o, conditions := newOrder(number), []string{"unopened", "damaged", "used"}
	p := parcel{ID: "R-" + strconv.Itoa(number), Account: o.Customer.ID}
	for i, line := range o.Items {
		p.Items = append(p.Items, returned{line, conditions[(number+1+i)%len(conditions)]})
	}
	return p
}
