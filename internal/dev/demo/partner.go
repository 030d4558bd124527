package demo

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// partner simulates an ERP system. It answers 503 once for some orders. It rejects some other orders, and some
// payments of one account, the first time that they are sent.
type partner struct {
	mu sync.Mutex
	// refused has the paths that were rejected and have not been sent again.
	refused map[string]bool
}

// NewPartner returns the endpoint that the example channels send to.
func NewPartner() http.Handler {
	p := &partner{refused: map[string]bool{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders/{id}", p.order)
	mux.HandleFunc("POST /accounts/{account}/payments/{id}", p.payment)
	return mux
}

func (p *partner) order(w http.ResponseWriter, r *http.Request) {
	simulateLatency()
	id, err := strconv.Atoi(r.PathValue("id"))
	switch {
	case err != nil:
		reply(w, http.StatusBadRequest, "error", "an order's id is a number")
	case id%19 == 9 && p.refuseOnce(r):
		reply(w, http.StatusUnprocessableEntity, "error", fmt.Sprintf("order %d is above the account's credit limit", id))
	case id%97 == 80 && id%19 != 9 && p.refuseOnce(r):
		reply(w, http.StatusServiceUnavailable, "error", "the ledger is locked; try again")
	default:
		reply(w, http.StatusCreated, "document", fmt.Sprintf("SO-%06d", id))
	}
}

func (p *partner) payment(w http.ResponseWriter, r *http.Request) {
	simulateLatency()
	account := r.PathValue("account")
	number, err := strconv.Atoi(strings.TrimPrefix(r.PathValue("id"), "P-"))
	switch {
	case err != nil:
		reply(w, http.StatusBadRequest, "error", "a payment's id is P- and a number")
	case account == "C-13" && number%25 == 13 && p.refuseOnce(r):
		reply(w, http.StatusConflict, "error", "account "+account+" is under review; send the payment again")
	default:
		reply(w, http.StatusCreated, "document", fmt.Sprintf("RC-%06d", number))
	}
}

func simulateLatency() { time.Sleep(3*time.Millisecond + rand.N(20*time.Millisecond)) }

// refuseOnce returns true for the first request to a path and false for the next. It changes the partner's state,
// so call it last in a condition.
func (p *partner) refuseOnce(r *http.Request) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refused[r.URL.Path] {
		delete(p.refused, r.URL.Path)
		return false
	}
	p.refused[r.URL.Path] = true
	return true
}

func reply(w http.ResponseWriter, status int, key, value string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{key: value}) // the caller may have gone
}
