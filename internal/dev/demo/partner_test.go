package demo

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
)

func TestTheInitialTrafficHasOnePaymentThatIsRejectedOnce(t *testing.T) {
	partner := NewPartner()
	book := func(p payment) int {
		answer := httptest.NewRecorder()
		partner.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/accounts/"+p.Account+"/payments/"+p.ID, nil))
		return answer.Code
	}
	var rejected []string
	for id := firstOrder; id <= firstOrder+initialOrders; id++ {
		for _, s := range samples(id) {
			if p, ok := s.body.(payment); ok && book(p) != http.StatusCreated {
				rejected = append(rejected, p.Account)
				if status := book(p); status != http.StatusCreated {
					t.Errorf("sent again, %s got %d", p.ID, status)
				}
			}
		}
	}
	if !slices.Equal(rejected, []string{"C-13"}) {
		t.Errorf("the payments of %q were rejected, want one of C-13", rejected)
	}
}
