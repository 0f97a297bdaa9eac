<?xml version="1.0" encoding="UTF-8"?>
<!-- A protein is translated at a constant rate, and also matures from a precursor, so that
     protein(t) = start + synthesis * efficiency * t + 1 - exp(-maturation * t). -->
<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2">
  <model id="expression">
    <listOfCompartments>
      <compartment id="cell" spatialDimensions="3" size="2" constant="true"/>
    </listOfCompartments>
    <listOfSpecies>
      <species id="protein" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
      <species id="precursor" compartment="cell" initialConcentration="1" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
    </listOfSpecies>
    <listOfParameters>
      <parameter id="synthesis" value="1" constant="true"/>
      <parameter id="efficiency" value="0.5" constant="true"/>
      <parameter id="maturation" value="0.3" constant="true"/>
      <parameter id="start" value="0" constant="true"/>
    </listOfParameters>
    <listOfInitialAssignments>
      <initialAssignment symbol="protein">
        <math xmlns="http://www.w3.org/1998/Math/MathML"><ci>start</ci></math>
      </initialAssignment>
    </listOfInitialAssignments>
    <listOfReactions>
      <reaction id="translate" reversible="false">
        <listOfProducts>
          <speciesReference species="protein" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply><times/><ci>cell</ci><ci>synthesis</ci><ci>efficiency</ci></apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="mature" reversible="false">
        <listOfReactants>
          <speciesReference species="precursor" stoichiometry="1" constant="true"/>
        </listOfReactants>
        <listOfProducts>
          <speciesReference species="protein" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply><times/><ci>cell</ci><ci>maturation</ci><ci>precursor</ci></apply>
          </math>
        </kineticLaw>
      </reaction>
    </listOfReactions>
  </model>
</sbml>
