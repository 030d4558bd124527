// Package node puts one server together: an engine, the services that run beside it, and the operations on it.
package node

import (
	"context"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/access"
	"github.com/sluice-engine/sluice/engine/alert"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/erasure"
	"github.com/sluice-engine/sluice/engine/maintenance"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository"
)

// A Node is an engine with its services.
type Node struct {
	*engine.Engine
	Accounts    access.Accounts
	Erasures    *erasure.Service
	SharedAudit *access.SharedEntries
	Maintenance *maintenance.Service

	operator *operate.Operator
	alerts   *alert.Service
}

// New opens the channels. No message moves until [Node.Run]. The caller closes the node, and then db.
func New(ctx context.Context, db *repository.DB, channels []*config.Channel, options engine.Options, alerts alert.Options) (*Node, error) {
	e, err := engine.New(ctx, db, channels, options)
	if err != nil {
		return nil, err
	}
	operator := operate.New(e, db)
	return &Node{
		Engine:      e,
		Accounts:    access.New(db),
		Erasures:    erasure.New(e, db),
		SharedAudit: access.NewSharedEntries(db, e.Options().Log),
		Maintenance: maintenance.New(e, db),
		operator:    operator,
		alerts:      alert.NewService(e, db, operator, alerts),
	}, nil
}

// As returns the operations on the node. What they read is redacted for the role.
func (n *Node) As(role account.Role) *operate.Operator { return n.operator.As(role) }

// Run is [engine.Engine.Run] with the node's services.
func (n *Node) Run(ctx, hurry context.Context) error {
	return n.Engine.Run(ctx, hurry, n.operator.JobRunner(), n.alerts, n.Erasures, n.Maintenance, n.SharedAudit)
}
