package web

import (
	"time"

	"github.com/sluice-engine/sluice/engine"
)

type partnerFailureJSON struct {
	MessageID   string           `json:"message_id"`
	Device      string           `json:"device"`
	Situation   engine.Situation `json:"situation"`
	Explanation string           `json:"explanation"`
	Since       time.Time        `json:"since"`
	LastAnswer  string           `json:"last_answer"`
	LastTryAt   time.Time        `json:"last_try_at"`
	NextTryAt   time.Time        `json:"next_try_at,omitzero"`
	GiveUpAt    time.Time        `json:"give_up_at,omitzero"`
}

func partnerFailureToJSON(f engine.PartnerFailure) partnerFailureJSON {
	return partnerFailureJSON{
		MessageID: formatID(f.Message), Device: f.Device, Situation: f.Situation, Explanation: f.Explanation(), LastAnswer: f.LastAnswer,
		Since: f.Since.UTC(), LastTryAt: f.LastTry.UTC(), NextTryAt: f.NextTry.UTC(), GiveUpAt: f.GiveUpAt.UTC(),
	}
}
