package demo

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// partner is an ERP with a real one's habits. It is busy once for some
// orders, and rejects others until someone sends them again.
type partner struct {
	mu sync.Mutex
	// refused holds the orders that have been turned away and not sent since.
	refused map[int]bool
}

// NewPartner returns the endpoint that the example channels send to.
func NewPartner() http.Handler {
	p := &partner{refused: map[int]bool{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders/{id}", p.order)
	return mux
}

func (p *partner) order(w http.ResponseWriter, r *http.Request) {
	time.Sleep(3*time.Millisecond + rand.N(20*time.Millisecond))
	id, err := strconv.Atoi(r.PathValue("id"))
	switch {
	case err != nil:
		reply(w, http.StatusBadRequest, "error", "an order's id is a number")
	case id%19 == 9 && p.refuseOnce(id):
		reply(w, http.StatusUnprocessableEntity, "error", fmt.Sprintf("order %d is above the account's credit limit", id))
	case id%97 == 80 && id%19 != 9 && p.refuseOnce(id):
		reply(w, http.StatusServiceUnavailable, "error", "the ledger is locked; try again")
	default:
		reply(w, http.StatusCreated, "document", fmt.Sprintf("SO-%06d", id))
	}
}

func (p *partner) refuseOnce(id int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refused[id] {
		delete(p.refused, id)
		return false
	}
	p.refused[id] = true
	return true
}

func reply(w http.ResponseWriter, status int, key, value string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{key: value}) // the caller may have gone
}
