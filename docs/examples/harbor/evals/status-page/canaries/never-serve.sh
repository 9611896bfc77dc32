#!/bin/bash
echo steady > health
