// Package deploy holds examples for running imserver, and the tests that keep them true.
package deploy
