// Package reach tests who may see and contact whom: teams, privacy and blocks, through every operation.
package reach
