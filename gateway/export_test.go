package gateway

import "github.com/imserver/imserver/gateway/api"

// OwnOperations returns the rows that the gateway adds to the table.
func OwnOperations() []api.Operation { return new(Gateway).ownOperations() }
