package webhook

import "testing"

func TestAnIDIsReadByItsExactName(t *testing.T) {
	if got := inspectStripe([]byte(`{"id": "evt_1", "ID": "other"}`)); got.ID != "evt_1" {
		t.Errorf("Stripe: got %+v", got)
	}
	if got := inspectSlack([]byte(`{"event_id": "Ev1", "Event_ID": "other", "Type": "url_verification"}`)); got.ID != "Ev1" {
		t.Errorf("Slack: got %+v", got)
	}
}
